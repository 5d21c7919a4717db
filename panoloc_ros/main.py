"""The nodes' commands. Signals are caught before the slow imports, so that Ctrl-C always exits with 0."""

import signal
import sys
from importlib import import_module

BAD_SETUP = 2  # the exit status after which a restart would not help
# Launch arguments reach the nodes as text, under this prefix. Under a setting's own name, ROS would ignore
# the text in favour of a number from the parameter file.
OVERRIDE = "override."


def retrieval() -> None:
    _run("retrieval", "RetrievalNode")


def verification() -> None:
    _run("verification", "VerificationNode")


def player() -> None:
    _run("player", "PlayerNode")


def _run(module: str, name: str) -> None:
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda caught, _: signals.append(caught))

    import rclpy
    from rclpy.signals import SignalHandlerOptions

    try:
        from rclpy.experimental import EventsExecutor as Executor  # much less work for each message
    except ImportError:  # before Jazzy
        from rclpy.executors import SingleThreadedExecutor as Executor

    from panoloc_core.errors import PanolocError

    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    node, executor = None, Executor()
    try:
        node = getattr(import_module(f"panoloc_ros.{module}"), name)()
        executor.add_node(node)
        while not signals and not node.finished:
            executor.spin_once(timeout_sec=0.2)
    except (PanolocError, OSError) as error:
        rclpy.logging.get_logger(f"panoloc.{module}").fatal(str(error))
        sys.exit(BAD_SETUP)
    finally:
        for number in (signal.SIGINT, signal.SIGTERM):  # a second one must not end Python's own exit
            signal.signal(number, signal.SIG_IGN)
        if node:
            node.destroy_node()
        rclpy.shutdown()
