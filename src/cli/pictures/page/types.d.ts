// The JSON that `timeline.rs` writes, and the types that the scripts derive from it.

type Kind =
  | "stage"
  | "fault"
  | "fault-target"
  | "down"
  | "leader"
  | "ok"
  | "failed"
  | "unknown"
  | "message"
  | "lost"
  | "damage"
  | "mutation"
  | "disk"
  | "observation"
  | "probe"
  | "log"
  | "timer";

type Row = [kind: Kind, lane: number | null, start: number, length: number, to: number | null, text: string];

/** Its marks are indexes into `Timeline.marks`. */
interface Witness {
  name: string;
  summary: string;
  lines: string[];
  time: number | null;
  lanes: number[];
  marks: number[];
  blamed: number | null;
  excerpt: number[];
  causes: number[];
  edges: [from: number, to: number, label: string][];
}

interface Timeline {
  title: string;
  verdict: string;
  subtitle: string;
  note: string | null;
  axis: "microseconds" | "entries";
  lanes: string[];
  marks: Row[];
  witnesses: Witness[];
}

type Shape = "rule" | "banner" | "band" | "stripe" | "bar" | "arrow" | "flag" | "tick";

interface Style {
  /** The checkbox that shows and hides marks of this kind. */
  group: string;
  /** The text in the legend. */
  label: string;
  shape: Shape;
  colour: string;
}

interface Mark {
  kind: Kind;
  style: Style;
  /** -1 for the run as a whole. */
  lane: number;
  /** The lane that a message was sent to, or else `lane`. */
  to: number;
  start: number;
  end: number;
  text: string;
  /** Its row among the faults, or among its lane's leaderships. */
  row: number;
}

interface TimeRange {
  from: number;
  to: number;
}

/** A rectangle or, for an arrow, a line from the first corner to the second. */
interface Bounds {
  x1: number;
  y1: number;
  x2: number;
  y2: number;
}

/** The marks that are drawn on the same pixels. `mark` is the one whose style and text are used. */
interface Cluster extends Bounds {
  mark: Mark;
  members: Mark[];
}
