<?xml version="1.0" encoding="UTF-8"?>
<!-- Room for pictures in Fast DDS, whose own shared-memory segment holds 0.5 MB. The launch files use this profile
     unless FASTRTPS_DEFAULT_PROFILES_FILE is set. Give it to the camera's driver too: the segment is the sender's.
     It opens no network path of its own, so ROS_LOCALHOST_ONLY and its successor keep their meaning. -->
<dds xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <profiles>
    <transport_descriptors>
      <transport_descriptor>
        <transport_id>pictures</transport_id>
        <type>SHM</type>
        <segment_size>67108864</segment_size>
      </transport_descriptor>
    </transport_descriptors>
    <participant profile_name="participant" is_default_profile="true">
      <rtps>
        <userTransports>
          <transport_id>pictures</transport_id>
        </userTransports>
        <sendSocketBufferSize>16777216</sendSocketBufferSize>
        <listenSocketBufferSize>16777216</listenSocketBufferSize>
      </rtps>
    </participant>
    <!-- A lost message is sent again after 0.1 s, not 3 s. -->
    <publisher profile_name="publisher" is_default_profile="true">
      <times>
        <heartbeatPeriod>
          <sec>0</sec>
          <nanosec>100000000</nanosec>
        </heartbeatPeriod>
      </times>
      <historyMemoryPolicy>PREALLOCATED_WITH_REALLOC</historyMemoryPolicy>
    </publisher>
  </profiles>
</dds>
