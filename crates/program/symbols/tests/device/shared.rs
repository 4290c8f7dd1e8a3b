//! Makes up kernels that write a tag to each `__shared__` variable, and looks for the tags where
//! they are said to be.

use std::fmt::Write as _;

use wb_sim::{Event, Outcome};
use wb_symbols::{Domain, Entity, Frame, Storage};

use crate::harness::{Wave, compile};

const KERNELS: usize = 12;
const TYPES: [&str; 6] = ["char", "short", "int", "int", "float", "long"];
/// No length makes a scalar.
const LENGTHS: [Option<usize>; 8] =
    [None, None, Some(2), Some(3), Some(7), Some(16), Some(16), Some(64)];

struct Random(fastrand::Rng);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0.usize(..limit)
    }
}

#[derive(Clone)]
struct Shared {
    name: String,
    ty: &'static str,
    length: Option<usize>,
    tag: u8,
    /// It is only ever indexed by constants, so the optimiser may split it.
    constant_indices: bool,
}

impl Shared {
    fn new(random: &mut Random, tag: u8) -> Self {
        let name = format!("{}{tag}", ["tile", "a", "z", "partial_sums"][random.below(4)]);
        let ty = TYPES[random.below(TYPES.len())];
        let length = LENGTHS[random.below(LENGTHS.len())];
        Self { name, ty, length, tag, constant_indices: length == Some(2) }
    }

    fn declaration(&self) -> String {
        format!(
            "SHARED {} {}{};\n",
            self.ty,
            self.name,
            self.length.map(|n| format!("[{n}]")).unwrap_or_default()
        )
    }

    fn element(&self, index: &str) -> String {
        self.length.map_or(self.name.clone(), |n| format!("{}[({index}) % {n}]", self.name))
    }

    /// `out[0]` is zero, which the compiler cannot know.
    fn write(&self) -> String {
        let indices = if self.constant_indices { &["0", "1"][..] } else { &["t"] };
        indices
            .iter()
            .map(|index| format!("{} = {} + out[0];\n", self.element(index), self.tag))
            .collect()
    }

    fn read(&self) -> String {
        let indices = if self.constant_indices { &["0", "1"][..] } else { &["t + 1"] };
        indices.iter().map(|index| format!("out[t + 1] += {};\n", self.element(index))).collect()
    }

    fn is_tag(&self, bits: u64) -> bool {
        bits == if self.ty == "float" {
            f32::from(self.tag).to_bits().into()
        } else {
            u64::from(self.tag)
        }
    }
}

/// The source, and for each kernel the variables that it can name and has written.
fn generate(random: &mut Random) -> (String, Vec<Vec<Shared>>) {
    let mut source = String::from(
        "#define SHARED __attribute__((shared))\n#define SYNC __builtin_amdgcn_s_barrier(); asm \
         volatile(\"\" ::: \"memory\");\n",
    );
    let file_scope: Vec<Shared> = (100..103).map(|tag| Shared::new(random, tag)).collect();
    file_scope.iter().for_each(|variable| source += &variable.declaration());
    for (index, attribute) in ["noinline", "noinline", "always_inline"].into_iter().enumerate() {
        let own = Shared::new(random, 110 + index as u8);
        let body = [own.declaration(), own.write(), "SYNC\n".into(), own.read()].concat();
        writeln!(
            source,
            "__attribute__((device, {attribute})) void helper{index}(int *out, unsigned t) \
             {{\n{body}}}"
        )
        .unwrap();
    }
    let mut kernels = Vec::new();
    for kernel in 0..KERNELS {
        writeln!(source, "extern \"C\" __attribute__((global)) void kernel{kernel}(int *out) {{")
            .unwrap();
        source += "unsigned t = __builtin_amdgcn_workitem_id_x();\n";
        let mut used = Vec::new();
        for tag in 1..=1 + random.below(6) as u8 {
            let variable = Shared::new(random, tag);
            source += &variable.declaration();
            match random.below(10) {
                0 => {}
                1 => source += &variable.write(),
                _ => used.push(variable),
            }
        }
        used.extend(file_scope.iter().filter(|_| random.below(4) == 0).cloned());
        (0..3)
            .filter(|_| random.below(5) == 0)
            .for_each(|helper| writeln!(source, "helper{helper}(out, t);").unwrap());
        if random.below(4) == 0 {
            source += "extern SHARED long dynamic[];\ndynamic[t] = 0;\nSYNC\nout[t + 1] += \
                       dynamic[t + 1];\n";
        }
        used.iter().for_each(|variable| source += &variable.write());
        source += "SYNC\n__builtin_amdgcn_s_sendmsg(1, 0);\nSYNC\n";
        used.iter().for_each(|variable| source += &variable.read());
        source += "}\n";
        kernels.push(used);
    }
    (source, kernels)
}

/// How many variables were located, and how many there were. A wrong address fails.
fn check(seed: u64, build: (u32, &str, u32)) -> (usize, usize) {
    let (source, kernels) = generate(&mut Random(fastrand::Rng::with_seed(seed)));
    let code_object = compile(&format!("shared{seed}"), &source, build);
    let mut located = 0;
    for (kernel, variables) in kernels.iter().enumerate() {
        let mut wave = Wave::start(&code_object, &format!("kernel{kernel}"), 32);
        let outcome = wave.run();
        assert!(
            matches!(outcome, Outcome::Event { event: Event::Message(_), .. }),
            "{build:?}: {outcome:?}"
        );
        let mut frame = Frame::innermost(&wave.program, &wave, 0).unwrap();
        while let Some(caller) = frame.caller(&wave).unwrap() {
            frame = caller;
        }
        for shared in variables {
            let scope = frame.scope();
            let name = &shared.name;
            let found = scope
                .local(name, Domain::Ordinary)
                .or_else(|| scope.global(name, Domain::Ordinary));
            let Some(Entity::Variable(variable)) = found else { panic!("{build:?}: no {name}") };
            let location = variable.location(&wave.program, Some(&frame), &wave).unwrap();
            let place = format!("{}: {name} in kernel{kernel}", code_object.display());
            if let Storage::Absent(why) = &location.storage {
                println!("{place}: {why:?}");
                continue;
            }
            let size = variable.ty().size() / shared.length.unwrap_or(1) as u64;
            for index in [0, shared.length.unwrap_or(1).min(32) as u64 - 1] {
                let bits = location.plus_bytes(index * size).read_number(&wave, size as usize);
                let is_right = bits.as_ref().map_or(index > 0, |&bits| shared.is_tag(bits));
                assert!(
                    is_right,
                    "{place} is said to be at {location:?}, where element {index} is {bits:?}"
                );
            }
            located += 1;
        }
    }
    (located, kernels.iter().map(Vec::len).sum())
}

fn check_version(version: u32) {
    let seeds = std::env::var("SHARED_SEEDS").map_or(2, |count| count.parse().unwrap());
    for level in [0, 2] {
        let counts = (1..=seeds)
            .map(|seed| check(seed, (version, ["gfx1030", "gfx90a"][seed as usize % 2], level)));
        let (located, all) = counts.fold((0, 0), |sum, count| (sum.0 + count.0, sum.1 + count.1));
        println!("clang {version} -O{level}: located {located} of {all}");
        assert!(
            located * 100 >= all * if level == 0 { 80 } else { 65 },
            "only {located} of {all} were located"
        );
    }
}

#[test]
fn clang_15() {
    check_version(15);
}

#[test]
fn clang_19() {
    check_version(19);
}

#[test]
fn clang_22() {
    check_version(22);
}
