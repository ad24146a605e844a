<!-- The suite on the train: live from a camera driver, with every node respawned if it dies. -->
<launch>
  <arg name="image" default="" description="The driver's topic, raw or compressed: /camera/image_raw when absent"/>
  <arg name="out" default="$(env HOME)/rail_recon_runs" description="The folder in which each run gets a folder"/>
  <arg name="config" default="" description="A settings file, such as a copy of config/rail_recon.yaml"/>
  <arg name="camera" default="" description="A calibration file, in place of the driver's CameraInfo"/>
  <arg name="input" default="" description="A recording to play in real time, in place of a driver"/>
  <arg name="record" default="false" description="Whether to record a bag beside the runs"/>
  <arg name="record_topics" default="^/(camera|gnss|imu)/.*" description="What to record, as a regular expression"/>
  <arg name="front" default="true" description="Whether this host runs the camera and reconstruction nodes"/>
  <arg name="back" default="true" description="Whether this host runs the gauge, mapper and visualizer nodes"/>
  <arg name="namespace" default="rail_recon"/>
  <arg name="use_sim_time" default="false"/>

  <let name="replay" value="false"/>
  <let name="respawn" value="true"/>
  <let name="reference" value=""/>
  <let name="reference_topic" value=""/>
  <!-- After Ctrl-C the mapper needs time to write its report. -->
  <let name="sigterm_timeout" value="120"/>

  <include file="$(dirname)/node.xml" if="$(var front)"><arg name="node" value="camera"/></include>
  <include file="$(dirname)/node.xml" if="$(var front)"><arg name="node" value="reconstruction"/></include>
  <include file="$(dirname)/node.xml" if="$(var back)"><arg name="node" value="gauge"/></include>
  <include file="$(dirname)/node.xml" if="$(var back)"><arg name="node" value="mapper"/></include>
  <include file="$(dirname)/node.xml" if="$(var back)"><arg name="node" value="visualizer"/></include>

  <!-- The recorder names each bag by the time, in its working folder. A power cut can spoil only the last minute's file. -->
  <executable if="$(var record)" name="recorder" output="both" respawn="true" respawn_delay="10.0"
              cmd="sh -c 'mkdir -p &quot;$0&quot; &amp;&amp; cd &quot;$0&quot; &amp;&amp; exec ros2 bag record -d 60 -e &quot;$1&quot;'
                   $(var out) $(var record_topics)"/>
</launch>
