"""The installed localize.launch.py, with real rclpy, as a vehicle meets it."""

import importlib.util
import itertools
import math
import shutil
import tempfile
import unittest
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import launch_testing
import numpy as np
import psutil
import pytest
import rclpy
from ament_index_python.packages import get_package_share_directory
from geometry_msgs.msg import PoseWithCovarianceStamped
from launch.actions import IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch_testing.actions import ReadyToTest
from nav_msgs.msg import Odometry
from rcl_interfaces.srv import DescribeParameters
from rclpy.qos import qos_profile_sensor_data
from rclpy.time import Time
from sensor_msgs.msg import CompressedImage, Image, PointCloud2
from sensor_msgs_py.point_cloud2 import read_points
from std_msgs.msg import String
from tf2_msgs.msg import TFMessage
from tf2_ros import Buffer
from vehicle import ARGUMENTS, DEMO, FRONT, HAS_GEOPOSE, LATCHED, Vehicle, live, raw_image

from launch import LaunchDescription
from panoloc_core import Placement
from panoloc_core.geometry.geodesy import distance_m, to_ecef
from panoloc_core.geometry.rotations import wrap_deg
from panoloc_core.inputs.images import read_rgb
from panoloc_core.inputs.messages import stamp_ns
from panoloc_core.labels import Category
from panoloc_core.maps.map import Map
from panoloc_core.maps.writer import write_map
from panoloc_core.town import bag
from panoloc_core.town.dataset import DATUM, PANORAMA_HEIGHT_M, Station, panorama_stations, render_frame
from panoloc_core.town.layout import Town
from panoloc_ros import poses
from panoloc_ros.clouds import from_cloud
from panoloc_ros.status import read_result

TOWN, MAP = Town.generate(3, 2), Map.open(DEMO / "map")
HERE = replace(panorama_stations(TOWN)[16], heading_deg=75)
HERE_ECEF = to_ecef(*DATUM.to_geodetic(HERE.east_m, HERE.north_m))
HERE_M, AHEAD = complex(*MAP.datum.to_enu(HERE_ECEF)), np.exp(1j * math.radians(15))
VIEW = render_frame(TOWN, HERE).rgb
COPY = tempfile.TemporaryDirectory()


@pytest.mark.launch_test
def generate_test_description():
    source = PythonLaunchDescriptionSource(
        str(Path(get_package_share_directory("panoloc"), "launch/localize.launch.py"))
    )
    shutil.copytree(DEMO / "map", COPY.name, dirs_exist_ok=True)
    arguments = ARGUMENTS | {
        "map": COPY.name,
        "max_latency_s": "30",
        "publish_tf": "true",
        "gnss_topic": "coarse",
        "geoid_height_m": "48",
    }
    return LaunchDescription(
        [IncludeLaunchDescription(source, launch_arguments=arguments.items()), ReadyToTest()]
    )


def off_m(position):
    return distance_m(to_ecef(position.latitude, position.longitude), HERE_ECEF)


def yaw_deg(orientation):
    return math.degrees(2 * math.atan2(orientation.z, orientation.w))


def point_of(position):
    return complex(position.x, position.y)


def process_of(name):
    (found,) = (p for p in psutil.Process().children(recursive=True) if f"/{name} " in " ".join(p.cmdline()))
    return found


class TestVehicle(unittest.TestCase):
    """Each test has cameras of its own, which the node has to find."""

    def setUp(self):
        rclpy.init()
        self.car = Vehicle()

    def tearDown(self):
        self.car.destroy_node()
        rclpy.shutdown()

    def test_the_environment_has_no_torch(self):
        assert importlib.util.find_spec("torch") is None

    def test_the_scores_the_mask_the_depth_and_the_places(self):
        car = self.car
        kinds = {"scores": PointCloud2, "places": PointCloud2, "mask": Image, "depth": Image}
        for topic, kind in (kinds | {"place": String}).items():
            car.listen(topic, kind)
        car.mount("scene")
        scores, places, mask, depth = (car.answer(topic, "scene", VIEW) for topic in kinds)
        names = {"x", "y", "z", "panorama", "similarity", "agreement", "semantic", "depth", "fused"}
        assert (from_cloud(scores).keys(), scores.width) == (names, 20)

        categories = np.frombuffer(mask.data, np.uint8).reshape(mask.height, mask.width)
        depth_m = np.frombuffer(depth.data, np.float32).reshape(categories.shape)
        assert (mask.encoding, depth.encoding) == ("mono8", "32FC1")
        assert categories[-1, mask.width // 2] == Category.FLAT
        assert 3 < depth_m[-1, mask.width // 2] < 12

        cloud = {name: values[:, 0] for name, values in from_cloud(places).items()}
        assert places.header.frame_id == "map"
        assert cloud["probability"].sum() == pytest.approx(1, abs=1e-3)
        assert np.isnan(cloud["x"][cloud["id"] == -1]).tolist() == [True]
        assert math.dist((cloud["x"][0], cloud["y"][0]), MAP.datum.to_enu(HERE_ECEF)) < 50
        assert car.until(lambda: car.heard["place"])[-1].data == MAP.cells.names[cloud["id"][0]]

    def test_what_a_fix_says(self):
        car = self.car
        car.mount("front")
        car.answer("fix", "front", VIEW)  # which shows that the camera is connected
        car.time_ns += bag.PERIOD_NS
        car.shoot("front", VIEW)
        fix, pose, candidates = (
            car.until(partial(car.at_now, one))[0] for one in ("fix", "pose", "candidates")
        )
        assert off_m(fix) < 2
        assert (fix.header.frame_id, fix.status.status, fix.altitude, fix.position_covariance_type) == (
            "base_link",
            0,
            0,
            3,
        )
        own = read_result(car.until(lambda: car.at_now("result"))[0])[0]
        ellipse = np.reshape(fix.position_covariance, (3, 3))[:2, :2]
        assert (0 < own.independence < 0.1, ellipse[0, 1] != 0) == (True, True)  # it has not moved
        assert ellipse * own.independence == pytest.approx(np.array(own.covariance_m2))
        assert fix.position_covariance[8] == poses.UNOBSERVED_VARIANCE  # the town has no altitudes

        east_north = MAP.datum.to_enu(HERE_ECEF)
        assert pose.header.frame_id == candidates.header.frame_id == "map"
        assert math.dist((pose.pose.pose.position.x, pose.pose.pose.position.y), east_north) < 2
        assert yaw_deg(pose.pose.pose.orientation) == pytest.approx(15, abs=3)  # 75° on the compass
        covariance = np.reshape(pose.pose.covariance, (6, 6))
        assert (covariance[:2, :2] == ellipse).all()
        assert (covariance.diagonal()[2:] * own.independence < (9, 0.01, 0.01, 0.01)).all()
        assert pose.pose.pose.position.z == own.solved.z_m == pytest.approx(-PANORAMA_HEIGHT_M, abs=0.7)
        assert (
            min(math.dist(tuple(p), east_north) for p in read_points(candidates, ["x", "y"]).tolist()) < 0.1
        )
        if HAS_GEOPOSE:
            geopose = car.until(lambda: car.at_now("geopose"))[0].pose
            assert (geopose.position.latitude, geopose.orientation) == (
                fix.latitude,
                pose.pose.pose.orientation,
            )
            assert math.isnan(geopose.position.altitude)

        recorded, header = replace(own, altitude_m=400.0), fix.header
        unknown, known = (poses.navsat_fix(header, recorded, 1.0, geoid_m) for geoid_m in (None, 48.0))
        assert (unknown.altitude, unknown.position_covariance[8]) == (0, poses.UNOBSERVED_VARIANCE)
        assert (known.altitude, known.position_covariance[8] < 100) == (448, True)

    def test_synchronized_rear_side_and_tilted_cameras_give_one_vehicle_pose(self):
        car, shots = self.car, {}
        vehicle = np.array([HERE.east_m, HERE.north_m]) - [8, 0]  # facing east; every camera is 8 m ahead
        for name, yaw, pitch, roll in (("rear", 180, 0, 0), ("side", 60, 0, 0), ("tilted", -20, 12, -10)):
            camera = replace(FRONT, pitch_deg=pitch, roll_deg=roll, placement=Placement(8, 0, 1.8, yaw))
            shots[name] = render_frame(TOWN, Station(HERE.east_m, HERE.north_m, 90 - yaw), camera).rgb
            car.mount(name, camera)
            car.answer("pose", name, shots[name])
        car.spin(0.5)
        car.time_ns += bag.PERIOD_NS
        for name, rgb in shots.items():
            car.shoot(name, rgb)
        car.until(lambda: len(car.at_now("pose")) == 3)
        expected = MAP.datum.to_enu(to_ecef(*DATUM.to_geodetic(*vehicle)))
        for message in car.at_now("pose"):
            pose = message.pose.pose
            assert math.dist((pose.position.x, pose.position.y), expected) < 2.5
            assert abs(wrap_deg(yaw_deg(pose.orientation))) < 4

    def test_raw_encodings_from_a_best_effort_camera_and_a_change_of_resolution(self):
        self.car.mount("raw")
        small = cv2.resize(VIEW, (320, 180), interpolation=cv2.INTER_AREA)
        bayer = small[..., 1].copy()
        bayer[::2, ::2], bayer[1::2, 1::2] = small[::2, ::2, 0], small[1::2, 1::2, 2]
        for pixels, encoding, padding in (
            (small[..., ::-1], "bgr8", 64),
            (bayer, "bayer_rggb8", 0),
            (cv2.cvtColor(small, cv2.COLOR_RGB2YUV_UYVY), "yuv422", 8),
            (cv2.cvtColor(VIEW, cv2.COLOR_RGB2GRAY), "mono8", 0),
        ):
            raw = partial(raw_image, pixels=pixels, encoding=encoding, padding=padding)
            assert off_m(self.car.answer("fix", "raw", VIEW, raw=raw, qos=qos_profile_sensor_data)) < 3, (
                encoding
            )
        self.car.spin(0.3)
        square = replace(FRONT, cx=FRONT.cx - 80, size=(480, 360))
        assert (
            off_m(
                self.car.answer(
                    "fix", "raw", VIEW, square, partial(raw_image, pixels=VIEW[:, 80:560], encoding="rgb8")
                )
            )
            < 3
        )

    def test_twelve_bit_png_with_unequal_binning_beside_other_transports(self):
        car, topic = self.car, "/deep/image_raw"
        car.mount("deep")
        car.time_ns += bag.PERIOD_NS
        info, image = car.messages("deep", VIEW)
        info.binning_x, info.binning_y = 1, 2
        bgr = cv2.resize(VIEW[..., ::-1], (640, 180), interpolation=cv2.INTER_AREA).astype(np.uint16) << 4
        png = CompressedImage(header=image.header, format="rgb16; png compressed bgr16")
        png.data.frombytes(cv2.imencode(".png", bgr)[1].tobytes())

        def send():
            car.send("/deep/camera_info", info)
            for transport in ("zstd", "compressedDepth"):
                car.send(f"{topic}/{transport}", CompressedImage(header=image.header, format=transport))
            car.send(f"{topic}/compressed", png)

        assert off_m(car.until(lambda: car.at_now("fix"), send)[-1]) < 3
        for other in ("zstd", "compressedDepth"):
            assert not car.count_subscribers(f"{topic}/{other}")

    def test_diagnostics_name_each_cause_and_nothing_is_published_meanwhile(self):
        car, topic = self.car, "/new/image_raw/compressed"
        info, image = car.messages("new", VIEW)
        stranger = read_rgb(DEMO / "town/off-map/0003.jpg")
        car.until_health("cameras", "no images")
        car.until_health("fixes", "no candidates")
        car.until_health(topic, "no calibration", lambda: car.send(topic, image))
        car.until_health(topic, "no transform", lambda: car.shoot("new", stranger))
        car.mount("new")
        car.until_health("fixes", "off the map", lambda: car.shoot("new", stranger))
        _, corrupt = car.messages("new", VIEW)
        corrupt.data = corrupt.data[:40]
        car.until_health(topic, "bad frame", lambda: car.send(topic, corrupt))
        info.k[0] = 0
        car.send("/new/camera_info", info)
        assert "not calibrated" in car.until_health(topic, "no calibration", lambda: car.send(topic, corrupt))
        assert car.heard["result"]
        assert car.heard["fix"] == car.heard["pose"] == car.heard["geopose"] == []
        car.until_health("fixes", "ok", lambda: car.shoot("new", VIEW))
        car.until_health(topic, "no images")

    def test_a_frozen_camera_gives_no_fix_and_is_named(self):
        car = self.car

        def drive_on():
            car.time_ns += bag.PERIOD_NS
            driven_m = 10 * (car.time_ns - start_ns) / 10**9
            car.send("/odom", live(bag.odometry_record(car.time_ns, driven_m, 0.0, 0.0)[2]))
            car.spin(0.1)
            car.shoot("frozen", VIEW)

        car.mount("frozen")
        start_ns = car.time_ns
        car.until_health("set-up of /frozen/image_raw/compressed", "frozen camera", drive_on)
        car.until(lambda: car.at_now("result"), lambda: car.shoot("frozen", VIEW))
        assert not car.at_now("fix")

    def test_a_burst_leaves_no_backlog(self):
        car = self.car
        car.mount("burst")
        car.answer("fix", "burst", VIEW)
        _, image = car.messages("burst", VIEW)
        first_ns = car.time_ns + 1
        for car.time_ns in range(first_ns, first_ns + 300):
            image.header = live(bag.header(car.time_ns, "burst_optical"))
            car.send("/burst/image_raw/compressed", image)
        # Humble's Fast DDS may lose the end of a burst (its issue 5280), so the last frame is sent again.
        car.until(lambda: car.at_now("fix"), lambda: car.send("/burst/image_raw/compressed", image))
        assert sum(stamp_ns(fix.header) >= first_ns for fix in car.heard["fix"]) < 50

    def test_time_running_backwards_with_a_moving_mount(self):
        car = self.car
        moving = live(bag.mounting_record("gimbal", FRONT)[2])

        def shoot():
            moving.transforms[0].header = live(bag.header(car.time_ns, "base_link"))
            car.send("/tf", moving)
            car.shoot("gimbal", VIEW)

        for jump_s in (0, -3600, 1):
            car.time_ns += jump_s * 10**9
            assert off_m(car.until(lambda: car.at_now("fix"), shoot)[0]) < 2

    def test_each_node_outlives_the_other(self):
        self.car.mount("restart")
        for victim, survivor in itertools.permutations(("retrieval_node", "verification_node")):
            self.car.answer("fix", "restart", VIEW)
            before, killed = process_of(survivor), process_of(victim)
            killed.kill()
            self.car.spin(0.5)
            assert off_m(self.car.answer("fix", "restart", VIEW)) < 2
            assert process_of(survivor) == before
            assert process_of(victim) != killed

    def test_both_nodes_take_up_a_map_that_is_built_anew(self):
        car = self.car
        car.mount("anew")
        car.answer("fix", "anew", VIEW)
        with write_map(Path(COPY.name)) as writer:
            shutil.copytree(MAP.folder, writer.draft, dirs_exist_ok=True)
            meta = writer.draft / "meta.json"
            meta.write_text(meta.read_text().replace("0016.jpg", "renamed.jpg"))
            writer.publish()
        car.until(lambda: "renamed.jpg" in str(car.heard["result"][-1:]), lambda: car.shoot("anew", VIEW))

    def test_odometry_moves_the_tracked_pose_but_makes_no_fix(self):
        car, blind = self.car, np.zeros_like(VIEW)
        car.mount("tracked")
        car.listen("tracked_pose", PoseWithCovarianceStamped)
        car.listen("odometry", Odometry)
        car.answer("fix", "tracked", VIEW)

        def drive(x_m, rgb):
            car.time_ns += bag.PERIOD_NS
            car.send("/odom", live(bag.odometry_record(car.time_ns, x_m, 5.0, 0.0)[2]))
            car.spin(0.1)
            car.shoot("tracked", rgb)
            car.until(lambda: car.at_now("result"))
            car.spin(0.1)

        car.until(lambda: car.heard["odometry"], lambda: drive(100.0, VIEW))
        drive(110.0, blind)
        assert car.at_now("fix") == car.at_now("pose") == []
        tracked = car.at_now("tracked_pose")[0].pose
        assert abs(point_of(tracked.pose.position) - (HERE_M + 10 * AHEAD)) < 1
        assert tracked.covariance[1] == tracked.covariance[6] != 0

    def test_the_continuous_pose_and_its_transform_follow_each_odometry_message(self):
        car, transforms = self.car, Buffer()
        car.mount("planner")
        car.listen("odometry", Odometry)
        car.create_subscription(TFMessage, "/tf", car.heard["tf"].append, 100)
        car.answer("fix", "planner", VIEW)

        def roll(x_m):
            """On a topic that is found only if panoloc's own is not taken for another."""
            car.time_ns += 2 * 10**7
            message = live(bag.odometry_record(car.time_ns, x_m, 5.0, 0.0)[2])
            message.twist.twist.linear.x = 10.0
            car.send("/wheels", message, 100)
            car.spin(0.01)

        def stand():
            roll(100.0)
            car.shoot("planner", VIEW)

        car.until(lambda: car.heard["odometry"] and car.heard["tf"], stand)
        roll(100.0)
        taken_ns = car.time_ns
        for tick in range(1, 51):
            roll(100 + 0.2 * tick)
            if tick == 15:  # a frame that was taken 3 m back
                now_ns, car.time_ns = car.time_ns, taken_ns
                car.shoot("planner", VIEW)
                car.time_ns = now_ns
                car.until(lambda: stamp_ns(car.heard["result"][-1].header) == taken_ns)
        last = car.until(lambda: car.at_now("odometry"))[0]
        driven = [one for one in car.heard["odometry"] if stamp_ns(one.header) > taken_ns]
        points_m = [point_of(one.pose.pose.position) for one in driven]
        assert (len(driven), last.header.frame_id, last.child_frame_id) == (50, "map", "base_link")
        assert np.abs(np.diff(points_m) - 0.2 * AHEAD).max() < 0.035
        assert abs(points_m[-1] - (HERE_M + 10 * AHEAD)) < 1
        assert last.pose.covariance[0] > driven[20].pose.covariance[0]
        assert last.twist.twist.linear.x == 10

        car.until(lambda: stamp_ns(car.heard["tf"][-1].transforms[0].header) > car.time_ns + 19 * 10**7)
        for message in car.heard["tf"]:
            transforms.set_transform(message.transforms[0], "test")
        link = transforms.lookup_transform("map", "odom", Time(nanoseconds=car.time_ns + 10**8)).transform
        turn = np.exp(1j * math.radians(yaw_deg(link.rotation)))
        assert abs(point_of(link.translation) + turn * (110 + 5j) - points_m[-1]) < 0.1

        def lose_the_track():
            car.send("/coarse", live(bag.truth_record(car.time_ns, 48.0, 8.0)[2]))
            roll(110.0)
            car.shoot("planner", VIEW)

        car.until_health("continuous pose", "no track", lose_the_track)
        assert not car.at_now("odometry")
        assert stamp_ns(car.heard["tf"][-1].transforms[0].header) < car.time_ns + 2 * 10**8

    def test_an_initial_pose_and_a_named_gnss_topic_reach_the_tracker(self):
        car = self.car
        car.mount("hinted")
        car.answer("fix", "hinted", VIEW)
        car.time_ns -= 2 * bag.PERIOD_NS  # a clock that is set back drops the earlier tests' belief
        car.answer("fix", "hinted", VIEW)
        elsewhere = PoseWithCovarianceStamped(header=live(bag.header(0, "map")))
        elsewhere.pose.pose.position.x = 900.0

        def result(rgb, topic=None, message=None):
            car.time_ns += bag.PERIOD_NS // 5
            if topic:
                car.send(topic, message())
                car.spin(0.2)
            car.shoot("hinted", rgb)
            return read_result(car.until(lambda: car.at_now("result"))[0])[0]

        blind = np.zeros_like(VIEW)
        assert result(VIEW).tracked
        assert result(blind).tracked
        car.until(
            lambda: result(VIEW).tracked and not result(blind, "/initialpose", lambda: elsewhere).tracked
        )
        assert result(VIEW).status == "fix"  # a wrong hint does not hold it for long

        def far_away():
            return live(bag.truth_record(car.time_ns, 48.0, 8.0)[2])

        car.until(lambda: result(VIEW, "/coarse", far_away).status == "no_fix")

    def test_a_foreign_cloud_is_named_and_survived(self):
        self.car.until_health("fixes", "bad input", lambda: self.car.send("/panoloc/features", PointCloud2()))

    def test_panoramas_are_latched_and_the_debug_image_is_made_on_demand(self):
        car = self.car
        car.mount("watched")
        car.listen("features", PointCloud2)
        assert "preview" not in from_cloud(car.answer("features", "watched", VIEW))
        car.listen("panoramas", PointCloud2, LATCHED)
        car.listen("debug_image", Image)
        picture = car.answer("debug_image", "watched", VIEW)
        frame = np.frombuffer(picture.data, np.uint8).reshape(picture.height, picture.width, 3)[-180:, :320]
        assert (
            np.abs(frame - cv2.resize(VIEW, (320, 180), interpolation=cv2.INTER_AREA).astype(int)).mean() < 5
        )
        assert car.until(lambda: car.heard["panoramas"])[0].width == len(MAP.database)

    def test_parameters_have_descriptions_and_ranges(self):
        for node in ("retrieval", "verification"):
            client = self.car.create_client(DescribeParameters, f"/panoloc/{node}/describe_parameters")
            self.car.until(client.service_is_ready)
            self.car.spin(0.5)
            reply = client.call_async(DescribeParameters.Request(names=["min_confidence", "threads"]))
            self.car.until(reply.done)
            confidence, threads = reply.result().descriptors
            assert "probability" in confidence.description
            assert (confidence.floating_point_range[0].to_value, threads.integer_range[0].to_value) == (
                1,
                256,
            )


@launch_testing.post_shutdown_test()
class TestShutdown(unittest.TestCase):
    def test_ctrl_c_exits_with_zero(self, proc_info):
        assert [info.returncode for info in proc_info] == [0, 0]
