//! The commands, as someone at a terminal meets them.

use crate::rig::*;

/// Whether it succeeded, its stdout and its stderr.
fn run(arguments: &[&str]) -> (bool, String, String) {
    let output = command().args(arguments).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.success(), text(output.stdout), text(output.stderr))
}

#[test]
fn the_example_config_is_valid() {
    let (succeeded, stdout, stderr) = run(&["check", "--config", "config.example.yaml"]);
    assert!(succeeded && stdout.is_empty() && stderr.contains("BASE URL"), "{stderr}");
}

#[test]
fn a_config_error_names_the_file() {
    let (succeeded, _, stderr) = run(&["check", "--config", "Cargo.toml"]);
    assert!(!succeeded && stderr.starts_with("error: Cargo.toml: "), "{stderr}");
}

#[test]
fn a_port_in_use_is_named_with_the_way_out() {
    let taken = Upstream::new();
    let address = format!("localhost:{}", taken.port);
    let (succeeded, _, stderr) = run(&["serve", "--upstream", &taken.url(), "--listen", &address]);
    assert!(
        !succeeded && stderr.contains("already in use") && stderr.contains("--listen"),
        "{stderr}"
    );
}

#[test]
fn a_key_in_an_upstream_url_is_refused_and_not_repeated() {
    let (succeeded, _, stderr) = run(&["serve", "--upstream", "http://user:SECRET@127.0.0.1"]);
    assert!(!succeeded && stderr.contains("credentials") && !stderr.contains("SECRET"), "{stderr}");
}

#[test]
fn the_demo_tells_its_providers_apart() {
    let (succeeded, stdout, stderr) = run(&["demo", "--duration", "8s"]);
    assert!(succeeded && stderr.contains("/metrics"), "{stderr}");
    for (provider, verdict) in
        [("healthy", "smooth"), ("buffering", "buffered"), ("bursty", "bursty (")]
    {
        let row = stdout.lines().rfind(|line| line.trim_start().starts_with(provider)).unwrap();
        assert!(row.contains(verdict), "{stdout}");
    }
}
