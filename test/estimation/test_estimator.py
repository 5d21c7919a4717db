from dataclasses import replace

from panoloc_core import Camera
from panoloc_core.estimation.estimator import find_poses, weigh
from panoloc_core.inputs.images import read_rgb


def test_a_pose_with_a_handful_of_inliers_is_no_evidence_in_a_drive(demo, localizer):
    database, meta = localizer.map.database, localizer.map.meta
    retrieval = localizer.retriever.retrieve(read_rgb(demo / "town/drive/0003.jpg"), Camera.from_hfov(90))
    frame = find_poses(database, retrieval, meta.scenery.weights)

    def share_of_solved(inliers):
        poses = [replace(pose, inliers=min(pose.inliers, inliers)) for pose in frame.poses]
        ratios = weigh(database, meta.calibration, replace(frame, poses=poses), None).likelihood().ratios
        return ratios[frame.solved].sum() / ratios.sum()

    assert share_of_solved(10) > 0.1
    assert share_of_solved(9) < 1e-3
