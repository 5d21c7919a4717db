# Fusing panoloc with wheel odometry in robot_localization; docs/recipes.md has the commands.
# It was checked against that package's source, and has never been run.
ekf_map:
  ros__parameters:
    frequency: 30.0
    two_d_mode: true
    map_frame: map
    odom_frame: odom
    base_link_frame: base_link
    world_frame: map  # this filter publishes map -> odom; your odometry publishes odom -> base_link

    # A fix carries its image's stamp and arrives later. The filter rewinds to that stamp.
    smooth_lagged_data: true
    history_length: 2.0

    # Each list is x y z, roll pitch yaw, their speeds, and the three accelerations.
    odom0: /odom
    odom0_config: [false, false, false, false, false, false, true, true, false, false, false, true, false, false, false]

    # Fuse `pose` or `fix`, never both: they are one measurement. Only `pose` has the heading.
    pose0: /panoloc/pose
    pose0_config: [true, true, false, false, false, true, false, false, false, false, false, false, false, false, false]
    pose0_differential: false
    # Fixes more than this many sigmas from the filter's pose are dropped. After a wrong first fix that locks
    # the right ones out, until the filter's covariance has grown or /set_pose resets it.
    pose0_rejection_threshold: 5.0

    # The vehicle starts anywhere on the map, facing anywhere. Without this, the filter is sure of the origin.
    initial_estimate_covariance: [
      1.0e+8, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0,
      0.0, 1.0e+8, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0,
      0.0, 0.0, 0.01, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0,
      0.0, 0.0, 0.0, 0.01, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0,
      0.0, 0.0, 0.0, 0.0, 0.01, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0,
      0.0, 0.0, 0.0, 0.0, 0.0, 10.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0,
      0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0,
      0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0,
      0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0,
      0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0,
      0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0,
      0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0,
      0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0,
      0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0, 0.0,
      0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0]

    # A GNSS receiver, through navsat_transform:
    # odom1: /odometry/gps
    # odom1_pose_rejection_threshold: 5.0
    # odom1_config: [true, true, false, false, false, false, false, false, false, false, false, false, false, false, false]

# Needed only for a GNSS receiver, or to turn the filter's output into latitude and longitude (/gps/filtered).
navsat_transform:
  ros__parameters:
    # Put your map's datum here: `panoloc map info` and the verification node print it. Otherwise the
    # first fix becomes the origin, and the filter's map frame is not panoloc's. Write all three numbers
    # with a decimal point. The third is no altitude but the frame's yaw, and stays 0.
    wait_for_datum: true
    datum: [47.0, 8.0, 0.0]
    # On Humble, true puts every fix thousands of kilometres off. On Jazzy it is right, and more exact.
    use_local_cartesian: false
    magnetic_declination_radians: 0.0
    yaw_offset: 0.0
    zero_altitude: true
    publish_filtered_gps: true
