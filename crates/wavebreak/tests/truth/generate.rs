//! Writes a HIP program that reports its own variables at places where the debugger will stop.

use fastrand::Rng;
use std::fmt::Write;

const BLOCK_SIZE: u32 = 96;
const TYPES: [&str; 7] = ["char", "short", "int", "unsigned", "long", "float", "double"];

const COMMON: &str = r#"#include <hip/hip_runtime.h>
#include <stdio.h>
extern FILE *truth;
template <class T> struct Pair { char first; T second; };
// The compiler must have stored everything by here, and must keep what is used afterwards.
#define DEVICE_PROBE asm volatile("s_nop 0" ::: "memory")
#define HOST_PROBE asm volatile("nop" ::: "memory")
#define MUST(call) if (call != hipSuccess) exit(1)
"#;

#[derive(Clone, Copy, PartialEq)]
enum Storage {
    Device,
    Constant,
    Managed,
    /// A plain variable of the host.
    Host,
}

#[derive(Clone)]
struct Global {
    declaration: String,
    name: String,
    /// What follows the name to give one number.
    part: &'static str,
    storage: Storage,
}

/// One stop of the debugger, in the order in which they come.
#[derive(Clone)]
pub struct Probe {
    /// As `break` takes it.
    pub location: String,
    /// The program reports a value for each, in this order.
    pub expressions: Vec<String>,
    /// Those that the debugger changes before it looks.
    pub assigned: Vec<String>,
}

pub struct Program {
    /// Each file's name and text.
    pub files: Vec<(String, String)>,
    pub flags: Vec<String>,
    pub devices: usize,
    pub probes: Vec<Probe>,
}

/// Gives the type, the declarator's suffix, and the way to one number in it.
fn shape(random: &mut Rng) -> (String, &'static str, &'static str) {
    let number = random.choice(TYPES).unwrap();
    match random.u32(..5) {
        0 => (number.into(), "[3]", "[2]"),
        1 => (number.into(), "[2][3]", "[1][1]"),
        2 => (format!("Pair<{number}>"), "", ".second"),
        _ => (number.into(), "", ""),
    }
}

/// One in a header must be private to each file that includes it.
fn global(random: &mut Rng, name: &str, is_in_header: bool) -> Global {
    let (ty, suffix, part) = shape(random);
    let (storage, keyword) = match random.u32(..if is_in_header { 5 } else { 7 }) {
        0 | 1 => (Storage::Device, "__device__"),
        2 | 3 => (Storage::Constant, "__constant__"),
        4 => (Storage::Host, ""),
        _ => (Storage::Managed, "__managed__"),
    };
    let plain = format!("{keyword} {ty} {name}{suffix};");
    let (declaration, name) = match random.u32(if is_in_header { 0..3 } else { 0..6 }) {
        // ROCm 5.2 cannot run a program whose managed variables are private or templates.
        0..=3 if storage == Storage::Managed => (plain, name.into()),
        // Nor can it find a device variable that is in an unnamed namespace.
        1 if storage == Storage::Host => (format!("namespace {{ {plain} }}"), name.into()),
        0 | 1 => (format!("static {plain}"), name.into()),
        2 => (format!("namespace space {{ static {plain} }}"), format!("space::{name}")),
        3 => (format!("template <int N> {plain}"), format!("{name}<{}>", random.u32(..9))),
        4 => (format!("namespace space {{ {plain} }}"), format!("space::{name}")),
        _ => (plain, name.into()),
    };
    Global { declaration, name, part, storage }
}

struct File<'a> {
    random: &'a mut Rng,
    number: usize,
    text: String,
    globals: Vec<Global>,
    /// The work-item that is looked at.
    item: u32,
}

impl File<'_> {
    fn add(&mut self, line: impl AsRef<str>) {
        writeln!(self.text, "{}", line.as_ref()).unwrap();
    }

    fn next_line(&self) -> String {
        format!("file{}.hip:{}", self.number, self.text.lines().count() + 1)
    }

    fn small(&mut self) -> u32 {
        self.random.u32(1..20)
    }

    /// The body of a device function or kernel that has `int given` and `double *out`.
    fn device_body(&mut self, mut expressions: Vec<String>) -> Probe {
        expressions.push("given".into());
        for index in 0..self.random.u32(1..4) {
            let (ty, suffix, part) = shape(self.random);
            let factor = self.small();
            let name = format!("local{index}");
            self.add(format!("  {ty} {name}{suffix};"));
            self.add(format!("  {name}{part} = (threadIdx.x * {factor} + given) % 101;"));
            expressions.push(name + part);
        }
        for index in 0..self.random.u32(1..3) {
            let ty = self.random.choice(TYPES).unwrap();
            let offset = self.small();
            let name = format!("tile{index}");
            self.add(format!("  __shared__ {ty} {name}[{BLOCK_SIZE}];"));
            self.add(format!("  {name}[threadIdx.x] = (threadIdx.x + {offset} + given) % 103;"));
            expressions.push(format!("{name}[(threadIdx.x + 70) % {BLOCK_SIZE}]"));
        }
        let pointee = self.random.choice(&expressions).unwrap().clone();
        self.add(format!("  auto *pointer = &{pointee};"));
        expressions.push("*pointer".into());
        self.add("  __syncthreads();");
        let location = format!("{} if threadIdx.x == {}", self.next_line(), self.item);
        self.add("  DEVICE_PROBE;");
        self.add(format!("  if (threadIdx.x == {}) {{", self.item));
        for expression in &expressions {
            self.add(format!("    *out++ = {expression};"));
        }
        self.add("  }");
        self.add("  __syncthreads();");
        Probe { location, expressions, assigned: Vec::new() }
    }

    /// Gives the probes of one launch.
    fn kernel(&mut self) -> Vec<Probe> {
        let number = self.number;
        let inlining = self.random.choice(["", "__noinline__", "__forceinline__"]).unwrap();
        self.add(format!("template <int Tag> {inlining} __device__"));
        self.add(format!("double *helper{number}(double *out, int given) {{"));
        let mut statics = Vec::new();
        if self.random.u32(..3) > 0 {
            self.add("  static int calls = Tag;");
            self.add("  if (threadIdx.x == 0) calls += given;");
            statics.push("calls".into());
        }
        let helper = self.device_body(statics);
        self.add("  return out;\n}");
        self.add(format!("__global__ void kernel{number}(double *out, int given) {{"));
        self.add(format!("  out = helper{number}<3>(out, given + 1);"));
        let second = self.random.choice([3, 40, 40]).unwrap();
        self.add(format!("  out = helper{number}<{second}>(out, given + 2);"));
        let mut seen = Vec::new();
        for Global { name, part, storage, .. } in self.globals.clone() {
            if matches!(storage, Storage::Device | Storage::Managed) {
                self.add(format!("  if (threadIdx.x == 0) {name}{part} += 1;"));
            }
            seen.extend((storage != Storage::Host).then(|| name + part));
        }
        let own = self.device_body(seen);
        self.add("}");
        vec![helper.clone(), helper, own]
    }

    fn launcher(&mut self, values: usize) {
        self.add(format!("void launch{}(int device) {{", self.number));
        for Global { name, part, storage, .. } in self.globals.clone() {
            let value = format!("{} + 20 * {} + 50 * device", self.small(), self.number);
            self.add(match storage {
                Storage::Host | Storage::Managed => format!("  {name}{part} = {value};"),
                _ => format!(
                    "  {{ decltype({name}) copy = {{}}; copy{part} = {value}; \
                     MUST(hipMemcpyToSymbol({name}, &copy, sizeof copy)); }}"
                ),
            });
        }
        self.add(format!("  double *out, values[{values}];"));
        self.add("  MUST(hipMalloc(&out, sizeof values));");
        let given = self.small();
        self.add(format!("  kernel{}<<<1, {BLOCK_SIZE}>>>(out, {given} + device);", self.number));
        self.add("  MUST(hipMemcpy(values, out, sizeof values, hipMemcpyDeviceToHost));");
        self.add(r#"  for (double value : values) fprintf(truth, "%g\n", value);"#);
        self.add("}");
    }

    fn inspector(&mut self) -> Probe {
        self.add(format!("void inspect{}() {{", self.number));
        self.add("  MUST(hipDeviceSynchronize());");
        let location = self.next_line();
        self.add("  HOST_PROBE;");
        let mut expressions = Vec::new();
        for Global { name, part, storage, .. } in self.globals.clone() {
            let report =
                |value: &str| format!(r#"fprintf(truth, "%g\n", (double) {value}{part});"#);
            self.add(match storage {
                Storage::Host | Storage::Managed => format!("  {}", report(&name)),
                _ => format!(
                    "  {{ decltype({name}) copy; MUST(hipMemcpyFromSymbol(&copy, {name}, sizeof \
                     copy)); {} }}",
                    report("copy")
                ),
            });
            expressions.push(name + part);
        }
        self.add("}");
        let assigned = expressions.iter().filter(|_| self.random.bool()).cloned().collect();
        Probe { location, expressions, assigned }
    }
}

pub fn program(seed: u64) -> Program {
    let random = &mut Rng::with_seed(seed);
    let devices = 1 + usize::from(seed % 3 != 2);
    let file_count = random.usize(2..4);
    let shared: Vec<Global> = (0..4).map(|it| global(random, &format!("each{it}"), true)).collect();
    let header = shared.iter().fold(COMMON.to_owned(), |text, it| text + &it.declaration + "\n");
    let mut files = Vec::new();
    let mut launches = Vec::new();
    let mut inspections = Vec::new();
    for number in 0..file_count {
        let own = (0..4).map(|it| global(random, &format!("own{number}_{it}"), false));
        let (own, item): (Vec<Global>, _) = (own.collect(), random.u32(..BLOCK_SIZE));
        let globals = [&shared[..], &own].concat();
        let mut file = File { random, number, text: String::new(), globals, item };
        file.add("#include \"common.h\"");
        own.iter().for_each(|global| file.add(&global.declaration));
        let probes = file.kernel();
        file.launcher(probes.iter().map(|probe| probe.expressions.len()).sum());
        launches.push(probes);
        inspections.push(file.inspector());
        files.push((format!("file{number}.hip"), file.text));
    }

    // Everything is launched before anything is inspected, so that each copy has its own value.
    let pairs = (0..devices).flat_map(|device| (0..file_count).map(move |file| (device, file)));
    let (mut order, mut probes): (Vec<_>, Vec<Probe>) = (pairs.collect(), Vec::new());
    let mut main = "FILE *truth;\n".to_owned();
    for number in 0..file_count {
        writeln!(main, "void launch{number}(int), inspect{number}();").unwrap();
    }
    main += "int main(int, char **words) {\n  truth = fopen(words[1], \"w\");\n";
    random.shuffle(&mut order);
    for (device, file) in &order {
        writeln!(main, "  MUST(hipSetDevice({device})); launch{file}({device});").unwrap();
        probes.extend(launches[*file].iter().cloned());
    }
    random.shuffle(&mut order);
    for (device, file) in &order {
        writeln!(main, "  MUST(hipSetDevice({device})); inspect{file}();").unwrap();
        probes.push(inspections[*file].clone());
    }
    files[0].1 += &(main + "}\n");
    random.shuffle(&mut files);
    files.push(("common.h".into(), header));
    let flags = vec![format!("-O{}", seed % 4)];
    Program { files, flags, devices, probes }
}
