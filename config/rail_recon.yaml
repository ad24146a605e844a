# Every setting at its default. Copy this file, and give it to a launch file as config:=FILE or to `rail-recon run`
# as --config FILE. An empty text means that the setting is absent.
/**:
  ros__parameters:
    source:
      # Calibration file: ROS, OpenCV, Kalibr or KITTI. Without one, a bag's CameraInfo, else an estimate.
      camera: ""
      # The image topic to read from a bag that has several.
      topic: ""
      # Frames a second, in place of the input's own time stamps. Pictures without any run at 20.
      fps: ""
      # A picture of the camera's shape, black where the view is not to be used.
      mask: ""
      # Larger pictures are reduced to the area of a 16:9 picture of this width.
      max_width_px: 960
    backbone:
      # auto is lingbot-map where a GPU and its weights are at hand, else geometric.
      name: "auto"
      # A network's checkpoint, in place of the published one.
      weights: ""
      # An adapter written by `rail-recon adapt`, merged into the network at load.
      adapter: ""
      # The PyTorch device that a network runs on.
      device: "cuda"
      # The width of the picture that a network sees.
      network_width_px: 518
    context:
      # Keep frames by their motion score. When off, every keyframe_interval-th frame is kept.
      keyframe_selection: true
      # Shrink the window in curves. When off, it stays at max_window.
      adaptive_window: true
      # Frames between keyframes when keyframe_selection is off.
      keyframe_interval: 4
      # The score above which a frame is kept.
      keyframe_threshold: 0.5
      # The fewest recent keyframes that a frame is solved against.
      min_window: 16
      # The most recent keyframes that a frame is solved against.
      max_window: 64
      # The first keyframes of a context, which stay in it.
      anchors: 8
    gauge:
      # The distance between the rails' inner faces, in metres.
      gauge_m: 1.435
      # The width of a rail's head, in metres.
      rail_head_width_m: 0.072
      # How far the rail tops stand above the sleepers, in metres: 0 for rails set into a road.
      rail_height_m: 0.18
      # The camera's height above the rail tops, or above the ground where there are no rails, in metres.
      camera_height_m: ""
      # A known mounting: the mounting.yaml of an earlier run, or one written by hand.
      mounting: ""
    survey:
      # GA, GB or GC, or a file with a polygon of half-width and height.
      profile: "GC"
      # The vegetation margin to each side of the profile, in metres.
      side_margin_m: 1.0
      # The vegetation margin above the profile, in metres.
      top_margin_m: 0.0
      # The height above the rails at which the margin starts, in metres.
      margin_from_m: 0.4
      # The map's resolution, in metres.
      voxel_m: 0.1
    georeference:
      # A GNSS log (CSV, GPX or NMEA) or a bag with NavSatFix, fitted after the run.
      gnss: ""
      # From the camera to the antenna: forward, left and up, in metres.
      lever_arm_m: [0.0, 0.0, 0.0]
      # Added to the camera's time to give the log's, in seconds. Estimated when absent.
      clock_offset_s: ""
      # The projected coordinate system of the georeferenced map. The local UTM zone when absent.
      epsg: ""
      # The line's kilometre at the first frame.
      start_km: ""
      # Whether the line's kilometres rise or fall in the direction that the camera faces.
      km_direction: "rising"
