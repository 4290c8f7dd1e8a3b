//! Debug information and sources come from a debuginfod server, here one of the test's own.

mod support;

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use wb_symbols::{Debuginfod, Module, Program};

#[test]
fn a_stripped_program_gets_its_symbols_and_source() {
    let path = support::build(
        "debuginfod",
        "g++ -g -Wl,--build-id shapes.cc -o full; strip full -o program; rm shapes.cc",
    );
    let full = std::fs::read(path.with_file_name("full")).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let urls = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut connection in listener.incoming().flatten() {
            let request: Vec<String> = BufReader::new(&connection)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let body = if request[0].contains("/debuginfo ") {
                &full[..]
            } else {
                support::SOURCE.as_bytes()
            };
            write!(connection, "HTTP/1.0 200 OK\r\nContent-Length: {}\r\n\r\n", body.len())
                .unwrap();
            connection.write_all(body).unwrap();
        }
    });

    let settings = Debuginfod { enabled: false, urls, cache: path.with_file_name("cache") };
    settings.clone().install();
    assert!(!Module::open(&path).unwrap().has_debug_info());
    Debuginfod { enabled: true, ..settings }.install();
    let mut program = Program::default();
    program.add(Module::open(&path).unwrap(), 0);
    let file = program.main_function().unwrap().declared_at().unwrap().file;
    assert_eq!(std::fs::read_to_string(file.download().unwrap()).unwrap(), support::SOURCE);
}
