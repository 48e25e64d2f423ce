use std::fs;
use std::process::Command;

use simgpu_server_tests::{Daemon, program};

use crate::simgpud;

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/config");

fn check(text: &str) -> Result<String, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("simgpud.toml");
    fs::write(folder.path().join("mine.toml"), "format = 1\nextends = 'k40'").unwrap();
    fs::write(&path, text).unwrap();
    simgpud(&["check", "--config", path.to_str().unwrap()])
}

#[test]
fn the_tsubame_nodes_give_a_session_their_cards() {
    for (version, cards) in
        [("1.2", ["Tesla C1060"; 2].to_vec()), ("2.0", ["Tesla M2050"; 3].into()), ("2.5", ["Tesla K20X"; 3].into())]
    {
        let daemon = Daemon::start(&["--config", &format!("{EXAMPLES}/tsubame-{version}.toml")]);
        let session = daemon.connect().open_in("tsubame", &[]).unwrap().session;
        assert_eq!(session.devices.iter().map(|device| &device.name).collect::<Vec<_>>(), cards);
    }
}

#[test]
fn the_example_is_valid_however_it_was_saved_and_so_is_every_setting_that_it_shows() {
    let example = simgpud(&["example"]).unwrap();
    let expected = Ok("pool shared (shared): k20x, k20x\n".to_owned());
    assert_eq!(check(&example), expected);
    assert_eq!(
        check(&format!("\u{feff}# größer\n{}", example.replace(" = ", "\t=\t")).replace('\n', "\r\n")),
        expected
    );

    let shown =
        example.lines().map(|line| line.strip_prefix('#').filter(|rest| !rest.starts_with(' ')).unwrap_or(line));
    // The files that it names are looked for only once all of it has been read.
    let message = check(&shown.collect::<Vec<_>>().join("\n")).unwrap_err();
    assert!(message.contains("cannot read") && message.contains("server.pem"), "{message}");
    assert_eq!(check("format = 1\n[pools.a]\ndevices = ['mine.toml:2']").unwrap(), "pool a (shared): mine, mine\n");
}

#[test]
fn a_mistake_is_reported_with_its_line_and_the_nearest_name() {
    for (rest, expected) in [
        ("wokers = 2", ":2: unknown setting \"wokers\"; did you mean \"workers\"?"),
        ("\n[pool.a]", ":3: unknown setting \"pool\"; did you mean \"pools\"?"),
        ("[pools.a]\ndevices = []\nexclusiv = true", ":4: unknown setting \"exclusiv\"; did you mean \"exclusive\"?"),
        ("[pools.a]\ndevices = [\n'k20x',\n'gtx48O']", ":5: unknown card \"gtx48O\"; did you mean \"gtx480\"?"),
        ("[pools.a]\ndevices = []", ":2: pool a has no devices"),
        ("[pools.a]\ndevices = ['k40']\ndevices_per_session = 2", ":4: devices_per_session must be from 1 to 1"),
        ("[pools.'a b']\ndevices = ['k40']", ":2: \"a b\" is not a name"),
        (
            "default_pool = 'clas'\n[pools.class]\ndevices = ['k40']",
            ":2: unknown pool \"clas\"; did you mean \"class\"?",
        ),
        ("[tenants.ci]\nwieght = 1", ":3: unknown setting \"wieght\"; did you mean \"weight\"?"),
        ("[tenants.ci]\nweight = 0", ":3: invalid value"),
        ("[quotas]\ndevice_memory = 'much'", ":3: expected a size"),
        ("[log]\nformat = 'jsn'", ":3: unknown value \"jsn\"; did you mean \"json\"?"),
        ("workers = 0", ":2: workers must be"),
        ("[tls]\nkey = 'a'", "both a certificate and its key"),
    ] {
        let message = check(&format!("format = 1\n{rest}\n")).unwrap_err();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_flag_beats_a_variable_which_beats_the_file() {
    let pools = |variable: Option<&str>, flags: &[&str]| {
        let mut command = Command::new(program("simgpud"));
        command.env("SIMGPUD_CONFIG", format!("{EXAMPLES}/tsubame-2.0.toml")).arg("--private").args(flags).arg("check");
        String::from_utf8(command.envs(variable.map(|card| ("SIMGPUD_DEVICE", card))).output().unwrap().stdout).unwrap()
    };
    assert_eq!(pools(None, &[]), "pool tsubame (exclusive): m2050, m2050, m2050\n");
    assert_eq!(pools(Some("k40"), &[]), "pool default (shared): k40\n");
    assert_eq!(pools(Some("k40"), &["--device", "k80"]), "pool default (shared): k80\n");
}
