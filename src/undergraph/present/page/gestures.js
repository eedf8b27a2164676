/**
 * Moves a GraphView by mouse and by touch. One finger that goes up or down is left to scroll the page;
 * one that goes sideways moves the graph, and two fingers move and zoom it.
 * `onPoint(node, left, top)` and `onChoose(node)` get -1 where there is no node.
 */
function listenForGestures(view, { onPoint, onChoose }) {
  const { canvas } = view;
  let drag = null;
  let pinch = null;

  function point(node, event) {
    if (node !== view.hovered) view.redraw();
    view.hovered = node;
    canvas.style.cursor = node < 0 ? "" : "pointer";
    onPoint(node, event.offsetX, event.offsetY);
  }
  const nodeUnder = (event) => view.nodeAt(event.offsetX, event.offsetY, event.pointerType === "touch" ? 16 : 5);

  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    view.zoomBy(Math.exp(-event.deltaY * (event.deltaMode ? 0.06 : 0.002)), event.offsetX, event.offsetY);
    point(-1, event);
  }, { passive: false });

  canvas.addEventListener("pointerdown", (event) => {
    canvas.setPointerCapture(event.pointerId);
    drag = event.isPrimary ? { left: event.clientX, top: event.clientY, moved: false } : null;
    point(-1, event);
  });
  canvas.addEventListener("pointermove", (event) => {
    const byTouch = event.pointerType === "touch";
    if (!drag) return byTouch || point(nodeUnder(event), event);
    const [right, down] = [event.clientX - drag.left, event.clientY - drag.top];
    if (drag.moved || (byTouch ? Math.abs(right) > Math.max(10, Math.abs(down)) : Math.hypot(right, down) > 3)) {
      view.panBy(right, down);
      drag = { left: event.clientX, top: event.clientY, moved: true };
    }
  });
  canvas.addEventListener("pointerup", (event) => {
    if (drag && !drag.moved) {
      onChoose(nodeUnder(event));
      onPoint(nodeUnder(event), event.offsetX, event.offsetY);
    }
    drag = null;
  });
  canvas.addEventListener("pointercancel", () => (drag = null));
  canvas.addEventListener("pointerleave", (event) => event.pointerType === "touch" || point(-1, event));

  function followFingers(event) {
    const before = pinch;
    pinch = null;
    if (event.targetTouches.length !== 2) return;
    if (event.cancelable) event.preventDefault();
    const [[a, b], box] = [event.targetTouches, canvas.getBoundingClientRect()];
    pinch = {
      left: (a.clientX + b.clientX) / 2 - box.left,
      top: (a.clientY + b.clientY) / 2 - box.top,
      span: Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY) || 1,
    };
    if (!before) return;
    view.panBy(pinch.left - before.left, pinch.top - before.top);
    view.zoomBy(pinch.span / before.span, pinch.left, pinch.top);
  }
  for (const type of ["touchstart", "touchmove", "touchend", "touchcancel"]) {
    canvas.addEventListener(type, followFingers, { passive: false });
  }
}
