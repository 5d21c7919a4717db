# panoloc's defaults. Copy this file, and pass it as config:=FILE to a launch or --config FILE to a command.
/**:
  ros__parameters:
    # Least probability of being within 25 m of the truth that makes a fix, from 0 to 1. Lower it for more
    # fixes and more wrong ones.
    min_confidence: 0.9

    # What the semantic and depth scores weigh beside the tokens' agreement. 0 leaves one out, and a negative
    # number takes the weight that `map build` chose, for which the confidence is calibrated.
    semantic_weight: -1.0
    depth_weight: -1.0

    # Image topics, raw or compressed, separated by commas. Each needs a camera_info topic beside it.
    # Empty takes every camera that is found.
    cameras: ""

    # Follow the vehicle from frame to frame. Without it, each frame is on its own.
    track: true

    # A nav_msgs/Odometry topic for tracking. Empty takes the one named odom, or else the only one.
    # "none" takes none.
    odometry: ""

    # Without odometry, the vehicle may have moved this fast, in metres a second.
    max_speed_mps: 40.0

    # A NavSatFix topic that rules out places far from it, and makes none surer. Empty takes none.
    gnss_topic: ""

    # The vehicle's frame. TF must lead from it to each image's frame_id, which is an optical frame.
    base_frame: base_link

    # The frame_id of pose, candidates and panoramas: east and north of the map's datum.
    map_frame: map

    # Turn it off where geographic_msgs is not installed.
    publish_geopose: true

    # Publish the transform from map_frame to the odometry's frame. Leave it off if a filter publishes it.
    publish_tf: false

    # Successive fixes share their errors. This widens the covariances of fix and pose, so that a filter may
    # fuse every one. Without it, each has the covariance of its own frame.
    widen_shared_errors: true

    # The metres to add to the map's altitudes to put them above the WGS 84 ellipsoid: the geoid's height for
    # altitudes above sea level (EXIF, GPX), and 0 for a bag's. While it is empty, no altitude is published.
    geoid_height_m: ""

    # Diagnostics call a frame "too slow" when it takes longer than this from arrival to fix.
    max_latency_s: 0.5

    # What runs the networks: tensorrt (fails if it cannot), onnx (the CPU), or auto (TensorRT where it works).
    runtime: auto

    # CPU threads. 0 takes one a core, up to 8.
    threads: 0
