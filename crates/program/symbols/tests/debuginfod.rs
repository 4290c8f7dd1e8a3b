//! Debug information and sources come from a debuginfod server, here one of the test's own.

mod support;

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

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
    let count = Arc::new(AtomicUsize::new(0));
    let requests = Arc::clone(&count);
    std::thread::spawn(move || {
        for mut connection in listener.incoming().flatten() {
            let request: Vec<String> = BufReader::new(&connection)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            requests.fetch_add(1, Ordering::SeqCst);
            if request[0].contains("/nothing/") {
                write!(connection, "HTTP/1.0 404 Not Found\r\n\r\n").unwrap();
                continue;
            }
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
    // A miss is remembered as an empty file, which is no hit, until it is old.
    _ = std::fs::remove_dir_all(&settings.cache);
    Debuginfod { enabled: true, urls: format!("{}/nothing", settings.urls), ..settings.clone() }
        .install();
    for _ in 0..2 {
        assert!(!Module::open(&path).unwrap().has_debug_info());
    }
    assert_eq!(count.load(Ordering::SeqCst), 1);
    std::fs::write(settings.cache.join("cache_miss_s"), "0\n").unwrap();
    Debuginfod { enabled: true, ..settings }.install();
    let mut program = Program::default();
    program.add(Module::open(&path).unwrap(), 0);
    let file = program.main_function().unwrap().declared_at().unwrap().file;
    assert_eq!(std::fs::read_to_string(file.download().unwrap()).unwrap(), support::SOURCE);
}
