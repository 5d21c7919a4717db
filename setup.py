"""One description of the package for pip and for colcon, which reads it from setup.py alone."""

from glob import glob
from pathlib import Path
from xml.etree import ElementTree

from setuptools import find_packages, setup

HERE = Path(__file__).parent
PACKAGE = ElementTree.parse(HERE / "package.xml")
RTX = ["cuda-bindings>=12.8", "tensorrt-rtx"]

setup(
    name="panoloc",
    version=PACKAGE.findtext("version"),
    description=PACKAGE.findtext("description"),
    long_description=(HERE / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=["panoloc_*"]),
    package_data={"panoloc_core": ["py.typed", "evaluate/templates/*", "models/*"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/panoloc"]),
        ("share/panoloc", ["package.xml"]),
        ("share/panoloc/config", glob("config/*")),
        ("share/panoloc/launch", glob("launch/*.launch.py")),
    ],
    install_requires=[
        "av>=16",  # with FFmpeg 8, whose H.265 decoder refuses a picture that builds on a lost one
        "backports.zstd>=1; python_version < '3.14'",
        "defusedxml>=0.7",
        "faiss-cpu>=1.11",
        "jinja2>=3",
        "lz4>=4",
        "matplotlib>=3.7",
        "numpy>=1.25",
        "onnxruntime>=1.19",
        "opencv-python-headless>=4.8",
        "pillow>=11",
        "pydantic>=2.5",
        "pygeomag>=1.1",
        "pyproj>=3.3",
        "python-dateutil>=2.8.2",
        "pyyaml>=5.4",
        "rich>=13",
        "rosbags>=0.11",
        "rosbags-image>=0.10",
        "safetensors>=0.4",
        "threadpoolctl>=3.5",
        "tqdm>=4.64",
        "typer>=0.19",
    ],
    extras_require={
        "build": [
            "gpxpy>=1.6",
            "huggingface-hub>=0.30",
            "onnx>=1.17",
            "onnxscript>=0.5",
            "pystac-client>=0.8",
            "scipy>=1.11",
            "torch>=2.9",
            "transformers>=4.50",
        ],
        "bench": [
            "kornia>=0.8.3; python_version >= '3.11'",
            # It has no wheels for ARM, and version 3 changes the arguments of estimate_absolute_pose.
            "poselib>=2.0.4,<3; platform_machine == 'x86_64'",
        ],
        "ray": ["ray>=2.40"],
        "rtx": RTX,
        "dev": [
            "build",
            "hypothesis",
            "mypy",
            "psutil",
            "pytest",
            "pytest-xdist",
            "ruff",
            *(f"{name}; platform_machine == 'x86_64' and sys_platform == 'linux'" for name in RTX),
            "types-defusedxml",
            "types-PyYAML",
            "types-requests",
            "types-tqdm",
            "uv",
        ],
    },
    entry_points={
        "console_scripts": [
            "panoloc = panoloc_core.cli.main:main",
            "retrieval_node = panoloc_ros.main:retrieval",
            "verification_node = panoloc_ros.main:verification",
            "bag_player = panoloc_ros.main:player",
        ]
    },
)
