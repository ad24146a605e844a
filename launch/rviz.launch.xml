<!-- RViz, for a suite that runs here or on another host. Its topics are relative, and follow the namespace. -->
<launch>
  <arg name="namespace" default="rail_recon"/>
  <arg name="use_sim_time" default="false"/>

  <node pkg="rviz2" exec="rviz2" namespace="$(var namespace)" args="-d $(dirname)/../rviz/rail_recon.rviz">
    <param name="use_sim_time" value="$(var use_sim_time)" type="bool"/>
  </node>
</launch>
