use std::fs;

use super::*;

const NODES: &str = "sn,cpu_milli,memory_mib,gpu,model\na,8000,4096,2,T4\nb,8000,4096,1,A10\n";
const PODS: &str = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec\n\
    p0,1000,512,2,1000,\np1,1000,512,1,500,T4\np2,1000,0,1,500,A10|A10\np3,7500,512,0,0,\n\
    p4,1000,512,1,400,\n";
const PLACED: &str = "pod,node,devices\n0,0,0|1\n2,1,0\n4,1,0\n";

/// Runs the program on `pods`, and returns what it prints and its placements.
fn pack(pods: impl AsRef<[u8]>, orders: Option<&str>, flags: &[&str]) -> Result<(String, String)> {
    let folder = tempfile::tempdir()?;
    let mut words = vec!["pack_gpus".into()];
    let files = [("nodes", NODES.as_bytes()), ("pods", pods.as_ref()), ("placements", &[])];
    for (name, bytes) in files.into_iter().chain(orders.map(|text| ("orders", text.as_bytes()))) {
        fs::write(folder.path().join(name), bytes)?;
        words.push(format!("--{name}={}", folder.path().join(name).display()));
    }
    words.extend(flags.iter().map(ToString::to_string));
    let mut printed = Vec::new();
    run(&Args::try_parse_from(words)?, &mut printed)?;
    Ok((String::from_utf8(printed)?, fs::read_to_string(folder.path().join("placements"))?))
}

fn refusal(pods: &str, orders: Option<&str>) -> String {
    format!("{:#}", pack(pods, orders, &[]).unwrap_err())
}

#[test]
fn every_policy_places_what_fits_and_drops_the_rest() {
    for policy in ["spread", "pack", "least-waste"] {
        let (printed, placed) = pack(PODS, None, &["--policy", policy]).unwrap();
        assert_eq!(placed, PLACED);
        assert!(printed.contains("placed 3 of 5 pods"), "{printed}");
        assert!(printed.contains("at 100% arrived: 83.33%"), "{printed}");
    }
}

#[test]
fn runs_are_averaged_and_placements_name_rows_of_the_files() {
    let (printed, placed) = pack(PODS, Some("2 0 2\n1 0\n1 0 2\n0 1\n"), &[]).unwrap();
    assert_eq!(placed, "pod,node,devices\n2,1,0\n0,0,0|1\n2,1,0\n");
    assert!(printed.contains("at 100% arrived: 66.67%"), "{printed}");
}

#[test]
fn files_are_read_as_spreadsheets_save_them() {
    let utf16 = format!("\u{feff}{}", PODS.replace(',', "\t"));
    let saved = [
        format!("\u{feff}{}", PODS.replace('\n', "\r\n")).into_bytes(),
        format!("Pods\n\n{}", PODS.replace(',', ";").replace("512", "512,0")).into_bytes(),
        PODS.replace("cpu_milli", " CPU Milli").replace("7500", "7.5E+03").into_bytes(),
        PODS.replace("p1", "\n,,,,,\np1").replace("400,", "400").into_bytes(),
        utf16.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    for pods in saved {
        assert_eq!(pack(pods, None, &[]).unwrap().1, PLACED);
    }
}

#[test]
fn a_bad_file_is_refused_with_the_place_and_the_cause() {
    for (from, to, message) in [
        ("p3,7500", "\np3,7.500", "pods, line 6: cpu_milli is \"7.500\": write it with no"),
        ("7500", "-1", "line 5: cpu_milli is \"-1\": it must be a whole number"),
        ("7500", "", "line 5: cpu_milli is empty"),
        ("400", "1400", "line 6: gpu_milli is 1400"),
        ("A10|A10", "A10,T4", "line 4: \"T4\" lies beyond the header's 6 columns"),
        ("500,T4", "500,\"T4", "line 3: a quoted cell runs on"),
        ("p4", "Total", "line 6: this looks like a row of totals"),
        ("num_gpu", "gpus", "the header lacks these columns: num_gpu"),
    ] {
        let refusal = refusal(&PODS.replace(from, to), None);
        assert!(refusal.contains(message), "{refusal}");
    }
    assert!(refusal(PODS, Some("0 5\n0 1\n")).contains("line 1: \"5\" is not a pod row"));
    assert!(refusal(PODS, Some("0\n1 1\n")).contains("line 2: it must list all 2 nodes once"));
}
