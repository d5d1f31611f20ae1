//! Writes timelines as one self-contained web page, whose content security policy forbids any request.
//!
//! Users' text reaches the page only as JSON with no `<` in it, and the script shows it only as
//! text.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use seedfall_harness::{Error, write_file};

use super::Timeline;

const MARKUP: &str = include_str!("page/page.html");
const STYLE: &str = include_str!("page/page.css");
/// Modules, each after those that it imports. They are joined into one, without their imports.
const SCRIPTS: [&str; 11] = [
    include_str!("page/model.js"),
    include_str!("page/layout.js"),
    include_str!("page/painter.js"),
    include_str!("page/labels.js"),
    include_str!("page/frame.js"),
    include_str!("page/dom.js"),
    include_str!("page/list.js"),
    include_str!("page/toolbar.js"),
    include_str!("page/overview.js"),
    include_str!("page/panel.js"),
    include_str!("page/main.js"),
];

pub fn write_page(path: &Path, timelines: &[Timeline]) -> Result<(), Error> {
    let markup = MARKUP.replace("<style></style>", &format!("<style>\n{STYLE}</style>"));
    let (body, end) = markup.split_once("</body>").expect("the page has a body");
    write_file(path, |out| {
        write!(out, r#"{body}<script id="data" type="application/json">"#)?;
        // With the buffer, the search for `<` runs on long chunks and not on each token.
        let mut data = BufWriter::new(TagEscaper(&mut *out));
        serde_json::to_writer(&mut data, timelines)?;
        data.into_inner().map_err(io::IntoInnerError::into_error)?;
        writeln!(out, r#"</script><script type="module">"#)?;
        let lines = SCRIPTS.iter().flat_map(|script| script.lines());
        for line in lines.filter(|line| !line.starts_with("import ")) {
            writeln!(out, "{line}")?;
        }
        write!(out, "</script></body>{end}")
    })
}

/// Escapes each `<`. In JSON one can only be inside a string, where the escape is equivalent.
struct TagEscaper<W>(W);

impl<W: Write> Write for TagEscaper<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for (index, segment) in bytes.split(|byte| *byte == b'<').enumerate() {
            if index > 0 {
                self.0.write_all(br"\u003c")?;
            }
            self.0.write_all(segment)?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
