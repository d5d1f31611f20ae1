//! Asking for the madsim back end in a build without it.

use crate::{seedfall, stderr};

#[test]
fn a_flag_a_key_and_a_pin_each_say_how_to_get_madsim() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("pin.json");
    let pin = serde_json::json!({
        "version": 1, "backend": "madsim", "scenario": "bank", "seed": "0", "noise": "0",
        "system": "store", "workload": "bank", "settings": {}, "checkers": [],
        "expected": { "checker": "bank-total", "kind": "any" },
        "shrunk": true, "operations": [], "faults": [],
    });
    std::fs::write(&path, pin.to_string()).unwrap();
    for command in [
        "sweep bank --backend madsim",
        "replay bank --seed 0 --set backend=madsim",
        &format!("replay {}", path.display()),
    ] {
        let message = stderr(&seedfall(command).code(2));
        assert!(message.contains("`cargo madsim ...`"), "{message}");
    }
}
