//! The PostgreSQL model beside `isolationtester` on a real server, printing the same transcript.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs};

use seedfall::sql::Config;
use seedfall::sql::spec::Spec;

use crate::timing::{best_of, get_child_cpu_seconds};

const SPEC: &str = include_str!("rota.spec");

pub fn report(rounds: u64) {
    let (Ok(server), Ok(tester)) = (
        env::var("SEEDFALL_POSTGRES"),
        env::var("SEEDFALL_ISOLATIONTESTER"),
    ) else {
        eprintln!("this part needs a server: .ci/with-postgres cargo benchmark sql");
        std::process::exit(2);
    };
    let (mut model, mut real, mut permutations) = (f64::MAX, (f64::MAX, 0.0), 0);
    for _ in 0..rounds {
        let [ours] = best_of(
            1,
            [&|_| {
                Spec::parse(SPEC)
                    .unwrap()
                    .transcript(&Config::default())
                    .unwrap()
            }],
        );
        let (output, client, backends) = on_server(&server, &tester);
        assert!(ours.work.output == output, "the two transcripts differ");
        (model, permutations) = (model.min(ours.seconds), ours.work.permutations);
        if client + backends < real.0 + real.1 {
            real = (client, backends);
        }
    }
    let each = |seconds: f64| seconds * 1e6 / permutations as f64;
    println!("CPU microseconds for each of {permutations} permutations");
    println!("{:<24}{:>10.1}", "seedfall", each(model));
    println!("{:<24}{:>10.1}", "isolationtester", each(real.0));
    println!("{:<24}{:>10.1}", "its server", each(real.1));
    println!(
        "\nsql: {:.0}x isolationtester and its server",
        (real.0 + real.1) / model
    );
}

/// The transcript, and the CPU seconds of the client and of the backends that served it. The
/// server's standing processes, such as its WAL writer, are left out, which favours it.
fn on_server(server: &str, tester: &str) -> (String, f64, f64) {
    let pid_file = fs::read_to_string(Path::new(server).join("data/postmaster.pid")).unwrap();
    let postmaster = pid_file.lines().next().unwrap();
    let before = (
        get_child_cpu_seconds("self"),
        get_child_cpu_seconds(postmaster),
    );
    let mut child = Command::new(tester)
        .arg(format!("host={server} port=5432 user=postgres"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    child
        .stdin
        .take()
        .unwrap()
        .write_all(SPEC.as_bytes())
        .unwrap();
    let output = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
    #[expect(
        clippy::disallowed_methods,
        reason = "a backend counts once it has exited"
    )]
    std::thread::sleep(Duration::from_millis(500));
    (
        output,
        get_child_cpu_seconds("self") - before.0,
        get_child_cpu_seconds(postmaster) - before.1,
    )
}
