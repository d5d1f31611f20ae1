//! GitHub Actions output: an annotation for each problem, and a step summary.
//!
//! Nothing that a scenario or a system wrote is ever read as a workflow command or as Markdown.

use std::env;
use std::fs::OpenOptions;
use std::io::{self, Write};

use seedfall_harness::SweepReport;
use seedfall_harness::report::{Problem, format_conclusion, format_termination, list_problems};
use seedfall_kernel::Digest;

use super::terminal::{self, Format};

/// GitHub discards a step summary of more than 1 MiB, so the limit is well below that.
const MAX_SUMMARY_BYTES: usize = 512 << 10;

fn is_in_github_actions() -> bool {
    env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true")
}

/// Wraps `text` in `stop-commands` if any of its lines looks like a workflow command.
pub fn disable_commands(text: String) -> String {
    let is_command = |line: &str| line.trim_start().starts_with("::") || line.contains("##[");
    if !is_in_github_actions() || !text.lines().any(is_command) {
        return text;
    }
    let token = format!("seedfall-{:016x}", Digest::of(&text));
    format!("::stop-commands::{token}\n{text}::{token}::\n")
}

/// Does nothing outside GitHub Actions. A failure here changes no verdict.
pub fn publish(report: &SweepReport, format: Format) {
    if !is_in_github_actions() {
        return;
    }
    let problems = report.scenarios.iter().flat_map(list_problems);
    let problems: Vec<_> = problems.collect();
    let annotations: String = problems.iter().map(format_annotation).collect();
    // The runner reads both streams, and JSON must have standard output to itself.
    let _ = match format {
        Format::Text => io::stdout().write_all(annotations.as_bytes()),
        Format::Json => io::stderr().write_all(annotations.as_bytes()),
    };
    if let Some(path) = env::var_os("GITHUB_STEP_SUMMARY").filter(|path| !path.is_empty()) {
        let file = OpenOptions::new().append(true).create(true).open(&path);
        let markdown = format_step_summary(report, &problems);
        if let Err(cause) = file.and_then(|mut file| file.write_all(markdown.as_bytes())) {
            let path = path.display();
            writeln!(
                io::stderr(),
                "cannot write the step summary {path}: {cause}"
            )
            .ok();
        }
    }
}

fn format_annotation(problem: &Problem) -> String {
    let escape = |text: &str| {
        let text = terminal::sanitize_lines(text);
        text.replace('%', "%25").replace('\n', "%0A")
    };
    let title = escape(&problem.heading)
        .replace(':', "%3A")
        .replace(',', "%2C");
    format!("::error title={title}::{}\n", escape(&problem.body))
}

fn format_step_summary(report: &SweepReport, problems: &[Problem]) -> String {
    let mut page = format!("\n## seedfall: {}\n\n", report.verdict.name());
    page += "| Scenario | Verdict | Seeds | Failed |\n|---|---|--:|--:|\n";
    for scenario in &report.scenarios {
        let (title, verdict) = (
            escape_markdown(&scenario.format_title()),
            scenario.verdict.name(),
        );
        let (runs, failed) = (scenario.totals.runs, scenario.totals.failed);
        page += &format!("| {title} | {verdict} | {runs} | {failed} |\n");
    }
    page += &format_code_block(&format_conclusion(report));
    page.extend(format_termination(report.termination).map(|text| format!("\n{text}\n")));
    for block in problems
        .iter()
        .map(|problem| format_code_block(&problem.to_string()))
    {
        if page.len() + block.len() > MAX_SUMMARY_BYTES {
            return page + "\nThe log has the other problems.\n";
        }
        page += &block;
    }
    page
}

/// Escapes one line of text for Markdown.
fn escape_markdown(text: &str) -> String {
    let escaped = |character: char| {
        let is_markup = character.is_ascii_punctuation() && character != '-';
        is_markup.then_some('\\').into_iter().chain([character])
    };
    terminal::sanitize_line(text)
        .chars()
        .flat_map(escaped)
        .collect()
}

/// Formats a code block whose fence is longer than any run of backticks in `lines`.
fn format_code_block(lines: &str) -> String {
    let longest = lines
        .split(|character| character != '`')
        .map(str::len)
        .max();
    let fence = "`".repeat(longest.unwrap_or(0).max(2) + 1);
    format!("\n{fence}text\n{}\n{fence}\n", lines.trim_end())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn user_text_is_escaped() {
        let problem = Problem {
            heading: "a,b::c".to_owned(),
            body: "50%\n::warning::d\re\n".to_owned(),
        };
        assert_eq!(
            format_annotation(&problem),
            "::error title=a%2Cb%3A%3Ac::50%25%0A::warning::d\u{fffd}e\n"
        );
        assert_eq!(escape_markdown("a|<b>\n*c-d"), "a\\|\\<b\\>\u{fffd}\\*c-d");
        assert_eq!(format_code_block("```\nx\n"), "\n````text\n```\nx\n````\n");
    }
}
