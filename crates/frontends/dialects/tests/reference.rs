//! docs/commands.md is made from the command table.

#[test]
fn the_command_reference_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../docs/commands.md");
    let reference = wb_commands::help::reference(&wb_dialects::command_table());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, &reference).unwrap();
    }
    let stored = std::fs::read_to_string(path).unwrap();
    assert!(
        stored == reference,
        "docs/commands.md is stale: run `UPDATE_DOCS=1 cargo test -p wb-dialects`"
    );
}
