use super::*;

fn custom(text: &str) -> Result<Card, String> {
    file::parse(&TomlFile { path: "mine.toml".into(), text: text.into() }).map_err(|error| error.to_string())
}

#[test]
fn every_data_file_is_a_valid_built_in_card() {
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/data/cards")).unwrap();
    for entry in folder {
        let from_file = Card::find(entry.unwrap().path().to_str().unwrap()).unwrap();
        assert_eq!(Card::find(&from_file.id.to_uppercase()).unwrap(), from_file);
    }
}

#[test]
fn cards_reach_their_published_peaks() {
    for (id, fp32, fp64, bandwidth) in [
        ("c1060", 622, 78, 102),
        ("gtx480", 1345, 168, 177),
        ("gtx560", 1089, 91, 128),
        ("s2050", 1028, 514, 148),
        ("k20x", 3935, 1312, 250),
        ("m40", 6832, 214, 288),
        ("p100", 9526, 4763, 732),
    ] {
        let card = Card::find(id).unwrap();
        let gflops = |lanes: u32| (2 * lanes * card.multiprocessors * card.clock_mhz + 500) / 1000;
        let gigabytes = (card.memory.clock_mhz * card.memory.bus_bits / 4 + 500) / 1000;
        let peaks = (gflops(card.limits.cores_per_multiprocessor), gflops(card.fp64_lanes), gigabytes);
        assert_eq!(peaks, (fp32, fp64, bandwidth), "{id}");
    }
}

#[test]
fn a_file_extends_a_card_however_it_was_saved() {
    let text =
        "format = 1\nextends = \"m2050\" # größer\ncompute_capability = \"3.7\"\n[limits]\n\tparam_bytes = 512\n";
    let card = custom(text).unwrap();
    assert_eq!((card.name.as_str(), card.multiprocessors, card.memory.clock_mhz), ("Tesla M2050", 14, 1546));
    assert_eq!((card.limits.registers_per_multiprocessor, card.limits.param_bytes), (131072, 512));
    assert_eq!(custom(&format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap(), card);
}

#[test]
fn timing_follows_the_compute_capability_unless_a_file_sets_it() {
    let latencies = |capability: &str| {
        let text = format!("format = 1\nextends = 'k20x'\ncompute_capability = '{capability}'\ntiming.l2_latency = 7");
        let timing = custom(&text).unwrap().timing;
        (timing.arithmetic_latency, timing.l2_latency)
    };
    assert_eq!(["1.3", "2.1", "3.7", "6.0"].map(latencies), [(24.0, 7.0), (18.0, 7.0), (9.0, 7.0), (6.0, 7.0)]);
}

#[test]
fn mistakes_name_their_line_and_remedy() {
    for (rest, expected) in [
        ("multiprocesors = 2", "mine.toml:3: unknown setting \"multiprocesors\"; did you mean \"multiprocessors\"?"),
        ("[memory]\nbyte = 2", "mine.toml:4: unknown setting \"byte\"; did you mean \"bytes\"?"),
        ("multiprocessors = 0", "mine.toml:3: multiprocessors is 0, but must be from 1 to 1024"),
        ("[limits]\nblock = [1, 0, 1]", "mine.toml:4: limits.block is 0"),
        ("[limits]\nshared_bytes_per_block = 65536", "mine.toml:4: limits.shared_bytes_per_block is 65536, but a"),
        ("[limits]\nshared_bytes_per_multiprocessor = []", "mine.toml:4: limits.shared_bytes_per_multiprocessor"),
        ("\nclock_mhz = \"fast\"", "mine.toml:4: invalid type"),
        ("compute_capability = 3.5", "mine.toml:3: expected a quoted string"),
        ("compute_capability = \"9.9\"", "mine.toml:3: unknown compute capability"),
        ("[timing]\ndram_efficiency = 0", "mine.toml:4: timing.dram_efficiency is 0, but must be from 0.01 to 1"),
        ("[timing]\nl2_latency = nan", "mine.toml:4: timing.l2_latency is NaN, but"),
        ("[timing]\nl2_latncy = 9", "mine.toml:4: unknown setting \"l2_latncy\"; did you mean \"l2_latency\"?"),
        ("name = ", "mine.toml:3: "),
    ] {
        let message = custom(&format!("format = 1\nextends = \"k20x\"\n{rest}\n")).unwrap_err();
        assert!(message.starts_with(expected), "{message}");
    }
    assert!(custom("format = 2").unwrap_err().contains("only `format = 1`"));
    assert!(custom("format = 1\ncompute_capability = \"2.0\"").unwrap_err().starts_with("mine.toml: missing field"));
    assert!(Card::find("gtx48O").unwrap_err().to_string().contains("did you mean \"gtx480\"?"));
    assert!(matches!(Card::built_in("/etc/hosts"), Err(Error::Unknown(_))));
}
