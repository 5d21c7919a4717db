<?xml version="1.0"?>
<package format="3">
  <name>panoloc</name>
  <version>0.1.0</version>
  <description>Tell where a camera is from a map of geo-tagged 360-degree panoramas.</description>
  <maintainer email="maintainers@panoloc.example">panoloc maintainers</maintainer>
  <license>Apache-2.0</license>

  <test_depend>python3-pytest</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
