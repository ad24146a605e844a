<!-- A recording through the nodes with back-pressure, then its evaluation. Each node exits when its work is done. -->
<launch>
  <arg name="input" description="A bag, video or picture folder"/>
  <arg name="out" description="The run folder, which must be new or empty"/>
  <arg name="image" default="" description="The image topic, in a bag that has several"/>
  <arg name="config" default="" description="A settings file, such as a copy of config/rail_recon.yaml"/>
  <arg name="camera" default="" description="A calibration file, in place of the bag's CameraInfo"/>
  <arg name="reference" default="" description="A bag, GNSS log or TUM file to evaluate against, in place of the bag's own"/>
  <arg name="reference_topic" default="" description="The topic to evaluate against, in a bag that has several"/>
  <arg name="visualize" default="false" description="Whether to run the visualizer too, which stays until Ctrl-C"/>
  <arg name="namespace" default="rail_recon"/>

  <let name="replay" value="true"/>
  <let name="respawn" value="false"/>
  <let name="use_sim_time" value="false"/>
  <!-- After Ctrl-C the mapper needs time to write its report. -->
  <let name="sigterm_timeout" value="120"/>

  <include file="$(dirname)/node.xml"><arg name="node" value="camera"/></include>
  <include file="$(dirname)/node.xml"><arg name="node" value="reconstruction"/></include>
  <include file="$(dirname)/node.xml"><arg name="node" value="gauge"/></include>
  <include file="$(dirname)/node.xml"><arg name="node" value="mapper"/></include>
  <include file="$(dirname)/node.xml"><arg name="node" value="evaluator"/></include>
  <include file="$(dirname)/node.xml" if="$(var visualize)"><arg name="node" value="visualizer"/></include>
</launch>
