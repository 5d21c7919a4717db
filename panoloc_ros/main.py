"""The nodes' commands. Signals are caught before the slow imports, so that Ctrl-C always exits with 0."""

import signal
import sys
from importlib import import_module
from typing import NoReturn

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

    try:
        import rclpy
        from rclpy.signals import SignalHandlerOptions
    except ImportError as error:
        print(f"error: the nodes need a sourced ROS 2 ({error})", file=sys.stderr)
        sys.exit(BAD_SETUP)

    try:
        from rclpy.experimental import EventsExecutor as Executor  # much less work for each message
    except ImportError:  # before Jazzy
        from rclpy.executors import SingleThreadedExecutor as Executor

    def give_up(error: Exception) -> NoReturn:
        rclpy.logging.get_logger(f"panoloc.{module}").fatal(str(error))
        sys.exit(BAD_SETUP)

    try:
        from panoloc_core.errors import PanolocError

        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
        node = getattr(import_module(f"panoloc_ros.{module}"), name)()
    except Exception as error:  # a setting, a file or a missing library: it would fail again
        give_up(error)
    executor = Executor()
    executor.add_node(node)
    try:
        while not signals and not node.finished:
            executor.spin_once(timeout_sec=0.2)
    except PanolocError as error:
        give_up(error)
    finally:
        for number in (signal.SIGINT, signal.SIGTERM):  # a second one must not end Python's own exit
            signal.signal(number, signal.SIG_IGN)
        node.destroy_node()
        rclpy.shutdown()
