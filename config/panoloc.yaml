# panoloc's defaults. Copy this file, and pass it as config:=FILE to a launch or --config FILE to a command.
/**:
  ros__parameters:
    # Least probability of being within 25 m of the truth that makes a fix, from 0 to 1. Lower it for more
    # fixes and more wrong ones.
    min_confidence: 0.9

    # Image topics, raw or compressed, separated by commas. Each needs a camera_info topic beside it.
    # Empty takes every camera that is found.
    cameras: ""

    # The vehicle's frame. TF must lead from it to each image's frame_id, which is an optical frame.
    base_frame: base_link

    # The frame_id of pose, candidates and panoramas: east and north of the map's datum.
    map_frame: map

    # Turn it off where geographic_msgs is not installed.
    publish_geopose: true

    # Diagnostics call a frame "too slow" when it takes longer than this from arrival to fix.
    max_latency_s: 0.5

    # CPU threads. 0 takes one a core, up to 8.
    threads: 0
