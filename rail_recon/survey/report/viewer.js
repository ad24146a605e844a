// The map in 3D. It is drawn point by point into a plain canvas, which works without a graphics card and prints.
(() => {
  "use strict";
  const scene = JSON.parse(document.getElementById("scene").textContent);
  const canvas = document.querySelector("#map canvas");
  const slider = document.querySelector("#map input");
  const context = canvas.getContext("2d");
  const { width, height } = canvas;
  const picture = context.createImageData(width, height);
  const pixels = new Uint32Array(picture.data.buffer);
  const depths = new Float32Array(width * height);

  const FOCAL_PX = 0.8 * width, NEAREST = 0.5, POINT_BYTES = 9;
  const SKY = [214, 226, 240], GROUND = [78, 84, 86];
  const COLOURS = { profile: "#ec2d36", margin: "#f29100", route: "#4db1ff" };
  // Angles are in radians from straight ahead; `lift` raises the point that the view turns about.
  const VIEWS = {
    cab: { yaw: 0, pitch: 0.06, distance: 13, lift: 2.2 },
    oblique: { yaw: -0.45, pitch: 0.24, distance: 30, lift: 2.5 },
    above: { yaw: Math.PI / 2, pitch: Math.PI / 2, distance: 60, lift: 0 },
  };
  let view = { ...VIEWS.oblique };

  const tiles = scene.tiles.map(([x, y, z, step, packed]) => {
    const text = atob(packed), count = text.length / POINT_BYTES;
    const steps = new Int16Array(3 * count), colours = new Uint32Array(count);
    for (let i = 0; i < count; i++) {
      const byte = (k) => text.charCodeAt(i * POINT_BYTES + k);
      for (let axis = 0; axis < 3; axis++) steps[3 * i + axis] = byte(2 * axis) | (byte(2 * axis + 1) << 8);
      colours[i] = byte(6) | (byte(7) << 8) | (byte(8) << 16) | (255 << 24);
    }
    // Sparser tiles get larger dots, so that surfaces stay closed.
    return { centre: [x, y, z], step, steps, colours, dot: Math.min(0.22, Math.max(0.07, 24 / Math.sqrt(count))) };
  });

  // Gives the camera's axes, and the function that takes a point of the world into its frame.
  function camera() {
    const [x, y, z, heading] = scene.stations[slider.value];
    const yaw = heading + view.yaw, level = Math.cos(view.pitch), down = Math.sin(view.pitch);
    const axes = [
      [Math.sin(yaw), -Math.cos(yaw), 0],
      [-down * Math.cos(yaw), -down * Math.sin(yaw), -level],
      [level * Math.cos(yaw), level * Math.sin(yaw), -down],
    ];
    const eye = [x, y, z + view.lift].map((value, i) => value - view.distance * axes[2][i]);
    const fromWorld = (point) => axes.map((axis) => axis.reduce((sum, a, i) => sum + a * (point[i] - eye[i]), 0));
    return { axes, fromWorld };
  }

  function drawTile({ centre, step, steps, colours, dot }, { axes, fromWorld }) {
    const [x0, y0, z0] = fromWorld(centre);
    if (z0 < -60000 * step) return;
    const [xx, xy, xz, yx, yy, yz, zx, zy, zz] = axes.flat().map((value) => value * step);
    for (let i = 0; i < colours.length; i++) {
      const a = steps[3 * i], b = steps[3 * i + 1], c = steps[3 * i + 2];
      const depth = z0 + zx * a + zy * b + zz * c;
      if (depth < NEAREST) continue;
      const scale = FOCAL_PX / depth, size = Math.min(Math.ceil(dot * scale), 12);
      const left = Math.floor((x0 + xx * a + xy * b + xz * c) * scale + (width - size) / 2);
      const top = Math.floor((y0 + yx * a + yy * b + yz * c) * scale + (height - size) / 2);
      const right = Math.min(left + size, width), bottom = Math.min(top + size, height);
      for (let row = Math.max(top, 0); row < bottom; row++) {
        for (let at = row * width + Math.max(left, 0); at < row * width + right; at++) {
          if (depth < depths[at]) {
            depths[at] = depth;
            pixels[at] = colours[i];
          }
        }
      }
    }
  }

  // Pale above the horizon and dark below it, so that gaps between the ground's points do not glare.
  function drawBackdrop() {
    const horizon = height / 2 - FOCAL_PX * Math.tan(view.pitch);
    for (let row = 0; row < height; row++) {
      const ground = Math.min(Math.max((row - horizon) / 170 + 0.15, 0), 1);
      const [red, green, blue] = SKY.map((sky, i) => sky + ground * (GROUND[i] - sky));
      pixels.fill(red | (green << 8) | (blue << 16) | (255 << 24), row * width, (row + 1) * width);
    }
  }

  function project([x, y, depth]) {
    return depth < NEAREST ? null : [(x * FOCAL_PX) / depth + width / 2, (y * FOCAL_PX) / depth + height / 2];
  }

  function drawLine(points, colour, { fromWorld }) {
    context.beginPath();
    let drawing = false;
    for (const pixel of points.map(fromWorld).map(project)) {
      if (pixel) context[drawing ? "lineTo" : "moveTo"](...pixel);
      drawing = pixel !== null;
    }
    Object.assign(context, { strokeStyle: colour, lineWidth: 2.5, lineJoin: "round" }).stroke();
  }

  function drawMark([number, zone, , ...position], { fromWorld }) {
    const seen = fromWorld(position), pixel = project(seen);
    if (!pixel || seen[2] > view.distance + 300) return;
    const [x, y] = pixel;
    Object.assign(context, { fillStyle: COLOURS[zone], font: "bold 18px sans-serif", textAlign: "center" });
    const half = context.measureText(number).width / 2 + 8;
    context.fillRect(x - 1.5, y - 36, 3, 36);
    context.fillRect(x - half, y - 60, 2 * half, 26);
    Object.assign(context, { fillStyle: "#fff" }).fillText(number, x, y - 40);
  }

  let due = false;
  function draw() {
    due = false;
    const seenFrom = camera();
    drawBackdrop();
    depths.fill(Infinity);
    for (const tile of tiles) drawTile(tile, seenFrom);
    context.putImageData(picture, 0, 0);
    drawLine(scene.stations, COLOURS.route, seenFrom);
    const [x, y, z, heading] = scene.stations[slider.value];
    for (const [zone, corners] of Object.entries(scene.outlines)) {
      const placed = corners.map(([left, up]) => [x - left * Math.sin(heading), y + left * Math.cos(heading), z + up]);
      drawLine([...placed, placed[0]], COLOURS[zone], seenFrom);
    }
    for (const finding of scene.findings) drawMark(finding, seenFrom);
    document.querySelector("#map output").value = scene.labels[slider.value] ?? "";
  }

  function redraw() {
    if (!due) requestAnimationFrame(draw);
    due = true;
  }

  function move(yaw, pitch, zoom) {
    view.yaw += yaw;
    view.pitch = Math.min(Math.max(view.pitch + pitch, -0.2), Math.PI / 2);
    view.distance = Math.min(Math.max(view.distance * zoom, 2), 20000);
    redraw();
  }

  // Looks across the track at a finding, so that what it grows from does not hide it.
  function goTo([, , station, findingX, findingY]) {
    const [x, y, , heading] = scene.stations[station];
    const left = (findingY - y) * Math.cos(heading) - (findingX - x) * Math.sin(heading);
    slider.value = station;
    view = { ...VIEWS.oblique, yaw: Math.sign(left) * 0.3, pitch: 0.16, distance: 20 };
  }

  canvas.addEventListener("pointerdown", (event) => canvas.setPointerCapture(event.pointerId));
  canvas.addEventListener("pointermove", (event) => {
    if (canvas.hasPointerCapture(event.pointerId)) move(-event.movementX / 200, event.movementY / 200, 1);
  });
  canvas.addEventListener("wheel", (event) => {
    if (document.activeElement !== canvas) return; // Until it is clicked, the page scrolls past.
    event.preventDefault();
    move(0, 0, event.deltaY > 0 ? 1.15 : 1 / 1.15);
  });
  canvas.addEventListener("keydown", (event) => {
    const motion = {
      ArrowLeft: [0.1, 0, 1], ArrowRight: [-0.1, 0, 1], ArrowUp: [0, -0.1, 1], ArrowDown: [0, 0.1, 1],
      "+": [0, 0, 0.8], "-": [0, 0, 1.25],
    }[event.key];
    if (!motion) return;
    event.preventDefault();
    move(...motion);
  });
  slider.addEventListener("input", redraw);
  document.addEventListener("click", ({ target: { dataset } }) => {
    if (dataset.view) view = { ...VIEWS[dataset.view] };
    else if (dataset.finding) goTo(scene.findings.find(([number]) => number === Number(dataset.finding)));
    else return;
    redraw();
  });

  slider.max = scene.stations.length - 1;
  const away = ([x, y]) => Math.hypot(x - tiles[0].centre[0], y - tiles[0].centre[1]);
  const distances = scene.stations.map(away);
  slider.value = distances.indexOf(Math.min(...distances));
  if (scene.findings.length) goTo(scene.findings[0]);
  draw();
})();
