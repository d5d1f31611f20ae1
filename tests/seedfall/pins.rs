//! Shrinking, failure reports, `explain`, and the committed pins.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use seedfall::builtin::registry;
use seedfall::harness::faults::Trigger;
use seedfall::harness::{Corpus, Pin};
use serde_json::{Value, json as value};
use tempfile::TempDir;

use crate::{json, seedfall, stderr, stdout};

const UNSYNCED: &str = "append-acked-without-sync";

fn get_pin_directory() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds")
}

/// A directory that holds one edited copy of a committed pin, and that copy's path.
fn copy_edited_pin(edit: impl FnOnce(&mut Value)) -> (TempDir, String) {
    let text = fs::read_to_string(get_pin_directory().join(format!("{UNSYNCED}.json"))).unwrap();
    let mut pin = serde_json::from_str(&text).unwrap();
    edit(&mut pin);
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("pin.json");
    fs::write(&path, pin.to_string()).unwrap();
    (directory, path.display().to_string())
}

fn check_pin(path: &str, code: i32) -> Value {
    json(&format!("corpus {path}"), code)["pins"][0].take()
}

/// The arguments that name a seed which catches a mutation.
fn find_catch(mutation: &str) -> String {
    let catch = json(&format!("mutate {mutation} --jobs 1"), 0)["mutations"][0].take();
    let [scenario, seed] = ["scenario", "seed"].map(|key| catch[key].as_str().unwrap());
    format!("{scenario} --seed {seed} --mutation {mutation}")
}

#[test]
fn every_mutation_has_small_passing_pin() {
    let report = Corpus::default()
        .run(&registry(), get_pin_directory())
        .unwrap();
    report.assert_passed();
    let missing = report.unpinned_mutations.join(" ");
    assert_eq!(missing, "", "run `seedfall mutate {missing} --out seeds`");
    let pins = report.pins.iter().map(|it| &it.loaded.pin);
    let mut sizes: Vec<_> = pins.map(|it| it.count_items()).collect();
    sizes.sort_unstable();
    assert!(sizes[sizes.len() / 2] <= 12, "{sizes:?}");
}

#[test]
fn lost_write_is_in_excerpt_and_explanation() {
    let (_directory, pin) = copy_edited_pin(|_| {});
    let report = stdout(&format!("replay {pin}"), 1);
    assert!(report.lines().count() <= 40, "{report}");
    let mut excerpt = report.split_once("trace excerpt:").unwrap().1;
    for event in [" sends #", "power-loss on", "unsynced bytes"] {
        excerpt = excerpt.split_once(event).expect(&report).1;
    }
    let explained = json(&format!("explain {pin}"), 0);
    let [from, to] = ["from", "to"].map(|end| &explained["window"][format!("{end}_seconds")]);
    assert!(to.as_f64().unwrap() - from.as_f64().unwrap() < 0.1);
    assert!(explained["events"].to_string().contains("power-loss on"));
}

#[test]
fn stopped_shrink_saves_pin_and_finish_command_completes_it() {
    let (directory, catch) = (tempfile::tempdir().unwrap(), find_catch(UNSYNCED));
    let [whole, stopped] =
        ["whole", "stopped"].map(|it| directory.path().join(format!("{it}.json")));
    let shrunk = json(&format!("shrink {catch} --out {}", whole.display()), 0);
    let count_operations = |value: &Value| value["operations"].as_u64().unwrap();
    assert!(count_operations(&shrunk) < count_operations(&shrunk["original"]));
    let text = format!("shrink {catch} --budget 0s --out {}", stopped.display());
    let partial = json(&text, 0);
    assert_eq!(partial["shrunk"], false);
    let replayed = json(&format!("replay {}", stopped.display()), 1);
    assert_eq!(replayed["checker"], shrunk["checker"]);
    let finish = partial["finish"].as_str().unwrap();
    json(&finish[finish.find(" shrink ").unwrap()..], 0);
    assert_eq!(Pin::read(&whole), Pin::read(&stopped));
}

#[test]
fn passing_seed_leaves_no_pin() {
    let directory = tempfile::tempdir().unwrap();
    let out = directory.path().display();
    json(&format!("shrink bank-chaos --seed 0 --out {out}"), 3);
    json(&format!("corpus {out}"), 3);
    seedfall(&format!("corpus {out}/missing")).code(2);
}

#[test]
fn liveness_failure_describes_blocked_client() {
    let directory = tempfile::tempdir().unwrap();
    let text = format!(
        "shrink {} --budget 0s --out {}",
        find_catch("orphan-secondary-never-resolved --set checkers=snapshot-reads"),
        directory.path().display()
    );
    let report = stdout(&text, 0);
    assert!(report.lines().count() <= 40, "{report}");
    for text in [
        "progress",
        "of client-0",
        "last sent to",
        "no fault is active",
    ] {
        assert!(report.contains(text), "{report}");
    }
}

#[test]
fn pin_without_mutation_keeps_scenario_settings_and_fails_corpus() {
    let directory = tempfile::tempdir().unwrap();
    let out = directory.path().display();
    json(
        &format!("sweep lease-drift:beyond-bound --seeds 40 --out {out}"),
        1,
    );
    let result = check_pin(&out.to_string(), 1);
    let pin = Pin::read(result["file"].as_str().unwrap().as_ref()).unwrap();
    assert_eq!(pin.mutation, None);
    assert_eq!(pin.settings["store.request_timeout"], "100ms".into());
    assert_eq!(pin.defaults["store.stores"], 3.into());
}

#[test]
fn fixed_pin_passes_only_if_its_faults_take_effect() {
    let (_directory, fixed) = copy_edited_pin(|pin| pin["mutation"] = Value::Null);
    assert_eq!(check_pin(&fixed, 0)["result"], "fixed");
    let late = value!({ "at": "1h", "kind": "crash", "targets": ["server-0"], "lasts": "1s" });
    let (_directory, idle) = copy_edited_pin(|pin| {
        pin["mutation"] = Value::Null;
        pin["faults"].as_array_mut().unwrap().push(late);
    });
    let reason = check_pin(&idle, 3)["reason"].to_string();
    assert!(
        reason.contains("crash at 3600.000000s has no effect"),
        "{reason}"
    );
    json(&format!("replay {idle}"), 3);
    json(&format!("corpus {idle} --refresh"), 3);
}

#[test]
fn unknown_setting_makes_fixed_pin_stale_until_refresh() {
    let (_directory, pin) = copy_edited_pin(|pin| {
        pin["mutation"] = Value::Null;
        pin["settings"]["store.old_knob"] = 7.into();
    });
    assert_eq!(check_pin(&pin, 3)["retired"][0], "setting store.old_knob");
    json(&format!("corpus {pin} --refresh"), 0);
    assert_eq!(check_pin(&pin, 0)["retired"], value!([]));
}

#[test]
fn stale_pin_is_unchanged_until_refresh() {
    let (_directory, pin) = copy_edited_pin(|pin| pin["faults"] = value!([]));
    let before = fs::read(&pin).unwrap();
    assert_eq!(check_pin(&pin, 3)["result"], "stale");
    json(&format!("replay {pin}"), 3);
    assert_eq!(fs::read(&pin).unwrap(), before);
    json(&format!("corpus {pin} --refresh"), 0);
    let result = check_pin(&pin, 0);
    assert_eq!(result["result"], "reproduces");
    assert_eq!(result["moved"], false);
}

#[test]
fn invalid_pin_is_rejected_with_cause() {
    for (pointer, wrong, cause) in [
        ("/version", value!(3), "newer version 3"),
        ("/scenario", value!("bank-chaoss"), "unknown scenario"),
        ("/mutation", value!("nope"), "unknown mutation"),
        ("/expected/checker", value!("nope"), "unknown checker"),
        ("/faults/0/targets", value!(["server-9"]), "node `server-9`"),
        ("/faults/0/kind", value!("flood"), "`flood` is not a kind"),
        ("/settings/duration", value!(3), "`duration`"),
        ("/noise", value!("soon"), "`soon` is not a seed"),
    ] {
        let (_directory, pin) = copy_edited_pin(|pin| *pin.pointer_mut(pointer).unwrap() = wrong);
        for command in ["replay", "explain", "corpus"] {
            let message = stderr(&seedfall(&format!("{command} {pin}")).code(2));
            assert!(
                message.contains(cause) && message.contains("pin.json"),
                "{message}"
            );
        }
    }
}

#[test]
fn pin_accepts_bom_and_crlf_and_rejects_truncation() {
    let text = fs::read_to_string(get_pin_directory().join(format!("{UNSYNCED}.json"))).unwrap();
    let pin = Pin::parse("a", &text).unwrap();
    let from_windows = format!("\u{feff}{}", pin.to_string().replace('\n', "\r\n"));
    assert_eq!(Pin::parse("a", &from_windows).unwrap(), pin);
    let error = Pin::parse("a", &text[..text.len() / 2]).unwrap_err();
    assert!(error.to_string().contains("not a valid pin"), "{error}");
}

#[test]
fn pin_falls_back_on_timed_faults_when_trigger_probe_is_removed() {
    let (_directory, path) = copy_edited_pin(|_| {});
    let mut pin = Pin::read(Path::new(&path)).unwrap();
    pin.mutation = None;
    if pin.timed_faults.is_empty() {
        pin.timed_faults = pin.faults.clone();
    }
    pin.faults[0].trigger = Some(Trigger::once("removed-by-the-fix", Duration::ZERO));
    pin.write(Path::new(&path)).unwrap();
    assert_eq!(check_pin(&path, 0)["result"], "fixed");
    pin.timed_faults.clear();
    pin.write(Path::new(&path)).unwrap();
    assert_eq!(check_pin(&path, 3)["result"], "stale");
}

#[test]
fn stale_pin_is_inconclusive_in_shrink_and_replay() {
    let (_directory, pin) = copy_edited_pin(|pin| pin["faults"] = value!([]));
    let before = fs::read(&pin).unwrap();
    seedfall(&format!("shrink {pin}")).code(3);
    seedfall(&format!("replay {pin} --mutation {UNSYNCED}")).code(3);
    assert_eq!(fs::read(&pin).unwrap(), before);
}

#[test]
fn pin_of_different_failure_is_never_replaced() {
    let directory = tempfile::tempdir().unwrap();
    let out = directory.path().display();
    let ring = "token-ring --mutation held-token-passed-early";
    let [first, second, repeated] = ["1s", "2s", "1s"].map(|duration| {
        let arguments = format!("sweep {ring} --seeds 1 --set duration={duration} --out {out}");
        json(&arguments, 1)["scenarios"][0]["violations"][0]["pin"].take()
    });
    assert_ne!(first, second);
    assert_eq!(first, repeated);

    let path = first.as_str().unwrap();
    let finished = fs::read(path).unwrap();
    assert_eq!(
        json(&format!("shrink {path} --budget 0s"), 0)["written"],
        false
    );
    let other = seedfall(&format!(
        "shrink {ring} --seed 0 --set duration=2s --out {path}"
    ));
    assert!(stderr(&other.code(2)).contains("a different failure"));
    assert_eq!(fs::read(path).unwrap(), finished);
}
