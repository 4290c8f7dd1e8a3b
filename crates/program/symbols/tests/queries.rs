//! Asks the same questions of one program, built in each of the ways that debug information is
//! stored.

mod support;

use support::{SOURCE, build};
use wb_symbols::{Domain, Entity, Module, Program};

fn line_of(marker: &str) -> u32 {
    SOURCE.lines().position(|line| line.contains(marker)).unwrap() as u32 + 1
}

fn check(name: &str, script: &str) {
    let mut program = Program::default();
    program.add(Module::open(&build(name, script)).unwrap(), 0x5555_0000);
    let signatures = |name| {
        let mut found: Vec<_> =
            program.find_functions(name, false).iter().map(|f| f.signature()).collect();
        found.sort();
        found
    };
    assert_eq!(
        signatures("area"),
        ["geometry::area(geometry::Point const&)", "geometry::area(int)"]
    );
    assert_eq!(signatures("area(int)"), ["geometry::area(int)"]);
    assert_eq!(signatures("twice"), ["geometry::twice<int>(int)", "geometry::twice<long>(long)"]);
    assert_eq!(signatures("Point::sum"), ["geometry::Point::sum() const"]);
    assert_eq!(signatures("bump"), ["bump(int)", "bump(int)"]);
    assert!(signatures("a\u{fffd}b::c(int)").is_empty());
    assert!(program.find_functions("area", true).is_empty());

    let in_template = program.resolve_line("shapes.cc", line_of("twice body")).locations;
    assert_eq!(in_template.len(), 2);
    assert_eq!(program.line_at(in_template[0].address).unwrap().line, line_of("twice body"));
    let inlined = program.resolve_line("shapes.cc", line_of("bump body")).locations;
    let names: Vec<_> = program.functions_at(inlined[1].address).iter().map(|f| f.name()).collect();
    assert_eq!(names, ["bump", "main"]);
    let slid = program.resolve_line("shapes.cc", line_of("blank before main")).locations;
    assert_eq!(slid[0].position.as_ref().unwrap().line, line_of("int total"));

    let scope = program.scope_at(in_template[0].address);
    assert!(matches!(scope.local("value", Domain::Ordinary), Some(Entity::Variable(_))));
    let Some(Entity::Variable(origin)) = scope.global("origin", Domain::Ordinary) else {
        panic!("no origin")
    };
    assert_eq!(origin.ty().name(), Some("geometry::Point"));
    let fields: Vec<_> =
        origin.ty().fields().iter().map(|field| (field.name.clone(), field.bit_offset)).collect();
    assert_eq!(fields, [("x".to_owned(), 0), ("y".to_owned(), 32)]);
    assert_eq!(program.take_warnings(), Vec::<String>::new());
}

macro_rules! builds {
    ($($name:ident: $script:expr,)*) => {$(
        #[test]
        fn $name() {
            check(stringify!($name), $script);
        }
    )*};
}

builds! {
    gcc_dwarf_5: "g++ -g shapes.cc -o program",
    gcc_dwarf_4: "g++ -gdwarf-4 shapes.cc -o program",
    gcc_dwarf_2: "g++ -gdwarf-2 shapes.cc -o program",
    gcc_dwarf_64: "g++ -g -gdwarf64 shapes.cc -o program",
    clang_dwarf_5: "clang++-15 -gdwarf-5 shapes.cc -o program",
    type_units: "g++ -gdwarf-4 -fdebug-types-section shapes.cc -o program",
    zlib_sections: "g++ -g -gz shapes.cc -o program",
    zstd_sections: "g++ -g shapes.cc -o program; objcopy --compress-debug-sections=zstd program",
    link_time_optimised: "g++ -g -flto shapes.cc -o program",
    split_5: "g++ -g -gsplit-dwarf -c shapes.cc; g++ shapes.o -o program",
    split_4: "g++ -gdwarf-4 -gsplit-dwarf -c shapes.cc; g++ shapes.o -o program",
    split_package: "g++ -gdwarf-4 -gsplit-dwarf -c shapes.cc; g++ shapes.o -o program; dwp -e program; rm shapes.dwo",
    shared_by_dwz: "g++ -g shapes.cc -o program; cp program twin; dwz -m common.debug program twin",
    debug_link: "g++ -g shapes.cc -o program; objcopy --only-keep-debug program program.debug
                 objcopy --strip-all --add-gnu-debuglink=program.debug program",
}
