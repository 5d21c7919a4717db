# Fusing panoloc with wheel odometry in robot_localization. This example has not been run.
#
#   ros2 run robot_localization ekf_node --ros-args -r __node:=ekf_map --params-file robot_localization.yaml
#
# Fuse `pose` or `fix`, never both: they are one measurement, and the filter would count it twice.
# `pose` also carries the heading, so it is the one fused here.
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

    # To fuse `fix` instead, delete the pose0 lines, start navsat_transform as below, and add these.
    # The heading is then unknown until the vehicle has moved.
    # odom1: /odometry/gps
    # odom1_pose_rejection_threshold: 5.0
    # odom1_config: [true, true, false, false, false, false, false, false, false, false, false, false, false, false, false]

# Needed to fuse `fix`, or to turn the filter's output back into latitude and longitude (/gps/filtered):
#
#   ros2 run robot_localization navsat_transform_node --ros-args -r __node:=navsat_transform \
#     -r gps/fix:=/panoloc/fix --params-file robot_localization.yaml
navsat_transform:
  ros__parameters:
    # Put your map's datum here: `panoloc map info` and the verification node print it. Otherwise the
    # first fix becomes the origin, and the filter's map frame is not panoloc's.
    wait_for_datum: true
    datum: [47.0, 8.0, 0.0]
    use_local_cartesian: true  # ENU like panoloc's frame; UTM's grid is turned against it
    magnetic_declination_radians: 0.0
    yaw_offset: 0.0
    zero_altitude: true
    publish_filtered_gps: true
