//! What can be checked of nvcc's output without running it.

use crate::support::compile::{compile, marked_line};
use crate::support::nvcc::toolkit;
use libtest_mimic::Trial;
use std::process::Command;
use wb_sass::{Flow, Instruction};
use wb_symbols::{Function, LoadedModule, Module, Program};

const KINDS: &str = "cuda/kinds.cu";

fn program(source: &str, flags: &[&str]) -> Program {
    Program::new([LoadedModule::new(
        Module::open(&compile(source, &[flags, &["CC=nvcc"]].concat())).unwrap(),
        0,
    )])
}

/// Every instruction that nvdisasm calls a jump, call, return, exit or barrier is one for us, with
/// the same target. Every register that it shows being written is among those that we say may be.
fn decoder_agrees_with_nvdisasm(sm: u16, level: &str) {
    let cubin = compile("cuda/flow.cu", &["CC=nvcc", "-cubin", &format!("-arch=sm_{sm}"), level]);
    let image = std::fs::read(&cubin).unwrap();
    let module = Module::open(&cubin).unwrap();
    let sections = module.sections().iter().filter(|section| section.name.starts_with(".text."));
    let code: Vec<u8> = sections
        .flat_map(|it| &image[it.file_offset as usize..][..it.size as usize])
        .copied()
        .collect();
    let raw = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&raw, &code).unwrap();
    let output = Command::new(toolkit().join("bin/nvdisasm"))
        .args(["-b", &format!("SM{sm}")])
        .arg(raw.path())
        .output()
        .unwrap();
    let line =
        regex_lite::Regex::new(r"/\*(\w+)\*/\s+(@!?U?P\w )?([A-Z0-9_]+)(\S*) ?([^;]*);").unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    let mut seen = 0;
    for found in line.captures_iter(&text) {
        let address = u64::from_str_radix(&found[1], 16).unwrap();
        let operands = found[5].trim();
        let instruction = Instruction::decode(sm, &code[address as usize..]).unwrap();
        let target = || u64::from_str_radix(operands.rsplit("0x").next().unwrap(), 16).unwrap();
        let is_plain = found.get(2).is_none() && operands.starts_with("0x") && found[4].is_empty();
        let expected = match (&found[3], &found[4]) {
            ("BRA", _) if is_plain => Flow::Jump(target()),
            ("BRA", _) => Flow::Branch(target()),
            ("CALL", _) if operands.starts_with('R') => Flow::Call(None),
            ("CALL", _) => Flow::Call(Some(target())),
            ("BRX" | "BRXU", _) => Flow::Indirect,
            ("RET", _) => Flow::Return,
            ("EXIT", _) => Flow::Exit,
            ("BAR", _) => Flow::Barrier,
            ("BPT", _) => Flow::Trap,
            _ => Flow::Next,
        };
        assert_eq!(instruction.flow(address), expected, "{}", &found[0]);
        let first = operands.split(',').find(|operand| !operand.trim().starts_with('P'));
        let destination = first.and_then(|it| it.trim().strip_prefix('R')?.parse::<u32>().ok());
        let only_reads = expected != Flow::Next
            || ["SETP", "WARPSYNC", "R2P", "FCHK"].iter().any(|it| found[3].contains(it));
        if !only_reads && let Some(register) = destination {
            let last = register + u32::from(found[4].contains(".64") || found[4].contains(".WIDE"));
            assert!(
                [register, last].iter().all(|it| instruction.written().1.contains(it)),
                "{}",
                &found[0]
            );
        } else {
            assert!(instruction.written().0.is_empty(), "{}", &found[0]);
        }
        seen += 1;
    }
    assert!(seen > 100, "{text}");
}

fn breakpoints_wait_for_device_code(flags: &[&str]) {
    let program = program(KINDS, flags);
    for name in ["storage", "give_up"] {
        let found = program.resolve_function(name, false, None);
        assert!(found.locations.is_empty(), "{name} has a host location: {:?}", found.locations);
        assert!(found.in_device_code[0].function.as_ref().unwrap().is_kernel());
    }
    let line = marked_line(KINDS, "sum").unwrap() as u32;
    let found = program.resolve_line("kinds.cu", line);
    assert!(found.locations.is_empty());
    assert_eq!(found.in_device_code[0].position.as_ref().unwrap().line, line);
    assert_eq!(program.resolve_function("main", false, None).locations.len(), 1);
}

fn every_kind_of_stand_in_is_skipped() {
    let program = program("cuda/names.cu", &[]);
    for name in ["hidden_template", "hidden", "named_template", "file_local", "unmangled"] {
        let found = program.resolve_function(name, false, None);
        assert_eq!((found.locations.len(), found.in_device_code.len()), (0, 1), "{name}");
    }
}

fn inlined_calls_are_known(flags: &[&str]) {
    let device = program(KINDS, flags).embedded_device_code();
    let inlined = device.find_functions("triple", false);
    let names: Vec<String> =
        device.functions_at(inlined[0].entry()).iter().map(Function::name).collect();
    assert_eq!(names, ["triple", "storage"]);
    assert_eq!(inlined[0].call_site().unwrap().line, marked_line(KINDS, "inline").unwrap() as u32);
}

fn the_line_of_an_inlined_call_has_one_place() {
    let functions = |source, flags, marker| -> Vec<String> {
        let line = marked_line(source, marker).unwrap() as u32;
        let found = program(source, flags).resolve_line(source, line).in_device_code;
        found.iter().map(|it| it.function.as_ref().unwrap().name()).collect()
    };
    assert_eq!(functions("cuda/streams.cu", &["-O2"][..], "call"), ["scale"]);
    assert_eq!(functions("cuda/together.cu", &[], "leader"), ["lead"]);
}

fn a_line_that_only_calls_an_inlined_function_has_a_place() {
    const SOURCE: &str = "cuda/together.cu";
    let line = marked_line(SOURCE, "sync").unwrap() as u32;
    let found = program(SOURCE, &[]).resolve_line("together.cu", line).in_device_code;
    let [place] = &found[..] else { panic!("{found:?}") };
    assert_eq!(place.position.as_ref().unwrap().line, line);
    assert_eq!(place.function.as_ref().unwrap().name(), "rotate");
    // The card tests conditions only where a row of the line table starts.
    assert_eq!(place.module.line_at(place.address).unwrap().range.start, place.address);
}

fn an_optimised_kernels_breakpoint_is_past_its_entry() {
    let device = program(KINDS, &["-O2"]).embedded_device_code();
    let kernel = &device.find_functions("storage", false)[0];
    assert_eq!(kernel.breakpoint_location().address, kernel.entry() + wb_sass::SIZE);
}

fn every_line_lies_in_its_function() {
    const SOURCE: &str = "cuda/together.cu";
    let host = program(SOURCE, &[]);
    let device = host.embedded_device_code();
    let line = |marker| marked_line(SOURCE, marker).unwrap() as u32;
    let kernel = &device.find_functions("rotate", false)[0];
    for address in
        kernel.ranges()[0].clone().step_by(16).filter(|&at| device.functions_at(at).len() == 1)
    {
        let found = device.line_at(address).unwrap();
        assert!(
            found.file.name().ends_with("together.cu") && found.line >= line("first") - 1,
            "{found:?}"
        );
    }
    let found = host.resolve_line("together.cu", line("label")).in_device_code;
    assert_eq!(
        found.iter().map(|it| it.function.as_ref().unwrap().name()).collect::<Vec<_>>(),
        ["label"]
    );
}

fn a_function_with_no_result_returns_void() {
    let device = program("gpu/copies.hip", &["copies-other.hip"]).embedded_device_code();
    let result = device.find_functions("count", false)[0].return_type();
    assert!(result.is_none_or(|ty| matches!(ty.bare_kind(), wb_symbols::TypeKind::Void)));
}

fn each_file_has_its_own_static_variable() {
    let host = program("gpu/copies.hip", &["copies-other.hip"]);
    for file in ["copies.hip", "copies-other.hip"] {
        let found = host.file_scope(file).unwrap().global("gain", wb_symbols::Domain::Ordinary);
        let Some(wb_symbols::Entity::Variable(gain)) = found else { panic!("{found:?}") };
        let files = gain.module().source_files();
        assert!(gain.module().module.arch().is_gpu() && files.iter().any(|it| it.matches(file)));
    }
}

fn a_stand_in_is_not_shown_as_the_value() {
    let mut debugger = Command::new(crate::support::debugger());
    debugger.args(["-nx", "-batch", "-ex", "print counter", "-ex", "print on_host"]);
    let output =
        debugger.arg(compile("cuda/stand-ins.cu", &["CC=nvcc", "-O2", "-Xcompiler=-O0"])).output();
    assert_eq!(
        String::from_utf8_lossy(&output.unwrap().stdout),
        "$1 = <unavailable: its GPU code has not been loaded>\n$2 = 4\n"
    );
}

fn damaged_code_causes_no_panic() {
    let host = Module::open(&compile(KINDS, &["CC=nvcc"])).unwrap();
    let largest = host.device_modules().iter().max_by_key(|it| it.image().len()).unwrap();
    crate::damage::survives_damage(
        largest.image(),
        &[".debug_info", ".debug_line", ".debug_frame", ".nv_debug_info_reg"],
    );
}

fn a_missing_driver_is_named() {
    let mut debugger = Command::new(crate::support::debugger());
    debugger
        .args(["-nx", "-batch", "-ex", "break main", "-ex", "run"])
        .arg(compile(KINDS, &["CC=nvcc"]));
    let output = debugger.env_remove("WAVEBREAK_GPU").output().unwrap();
    let has_driver = std::path::Path::new("/dev/nvidiactl").exists();
    assert_eq!(
        String::from_utf8_lossy(&output.stderr).contains("there is no NVIDIA driver; install"),
        !has_driver
    );
    assert!(String::from_utf8_lossy(&output.stdout).contains("Breakpoint 1, main"));
}

fn an_old_driver_is_named() {
    let directory = tempfile::tempdir().unwrap();
    std::fs::copy(
        compile("cuda/driver_stand_in.c", &["-shared", "-fPIC", "-DOLD"]),
        directory.path().join("libcuda.so.1"),
    )
    .unwrap();
    let mut debugger = Command::new(crate::support::debugger());
    let report = format!("break kinds.cu:{}", marked_line(KINDS, "report").unwrap());
    debugger
        .args(["-nx", "-batch", "-ex", &report, "-ex", "run storage"])
        .arg(compile(KINDS, &["CC=nvcc"]));
    let output = debugger
        .env("LD_LIBRARY_PATH", directory.path())
        .env_remove("WAVEBREAK_GPU")
        .output()
        .unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(
        errors.contains("API is version 12.4.144, and revision 150 is needed; install driver 570"),
        "{errors}"
    );
    assert!(String::from_utf8_lossy(&output.stdout).contains("Breakpoint 1, main"));
}

pub fn trials() -> Vec<Trial> {
    let trial = |name: String, test: Box<dyn FnOnce() + Send>| {
        Trial::test(name, || {
            test();
            Ok(())
        })
    };
    let mut all = vec![
        trial("a missing driver is named".into(), Box::new(a_missing_driver_is_named)),
        trial(
            "every kind of stand-in is skipped".into(),
            Box::new(every_kind_of_stand_in_is_skipped),
        ),
        trial("damaged code causes no panic".into(), Box::new(damaged_code_causes_no_panic)),
        trial(
            "the line of an inlined call has one place".into(),
            Box::new(the_line_of_an_inlined_call_has_one_place),
        ),
        trial(
            "a line that only calls".into(),
            Box::new(a_line_that_only_calls_an_inlined_function_has_a_place),
        ),
        trial(
            "past a kernel's entry".into(),
            Box::new(an_optimised_kernels_breakpoint_is_past_its_entry),
        ),
        trial("a lost address".into(), Box::new(crate::waits::a_loads_address_is_worked_out_again)),
        trial("every line lies in its function".into(), Box::new(every_line_lies_in_its_function)),
        trial("a stand-in is not shown".into(), Box::new(a_stand_in_is_not_shown_as_the_value)),
        trial("no result is void".into(), Box::new(a_function_with_no_result_returns_void)),
        trial("statics of each file".into(), Box::new(each_file_has_its_own_static_variable)),
        trial("an old driver is named".into(), Box::new(an_old_driver_is_named)),
    ];
    for (sm, level) in [75, 86, 90, 100, 120].into_iter().flat_map(|sm| [(sm, "-O0"), (sm, "-O2")])
    {
        all.push(trial(
            format!("decoder sm_{sm} {level}"),
            Box::new(move || decoder_agrees_with_nvdisasm(sm, level)),
        ));
    }
    for sm in [75, 86, 90, 100, 120] {
        all.push(trial(
            format!("waiting loops sm_{sm}"),
            Box::new(move || crate::waits::waiting_loops_are_found(sm)),
        ));
    }
    // CUDA 12 packs with LZ4, as "speed" does.
    for flags in [&[][..], &["-O2"], &["-compress-mode=speed"]] {
        all.push(trial(
            format!("pending breakpoints {flags:?}"),
            Box::new(|| breakpoints_wait_for_device_code(flags)),
        ));
        all.push(trial(
            format!("inlined calls {flags:?}"),
            Box::new(|| inlined_calls_are_known(flags)),
        ));
    }
    all
}
