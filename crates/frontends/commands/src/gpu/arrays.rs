//! A large array at a glance: its extremes, a heat map, or a file for NumPy.

use crate::arguments::expand_home;
use crate::numbers::{Number, Numeric, Scale};
use crate::style::Style;
use crate::table::{Complete, Table};
use crate::{Debugger, Result};
use std::io::Write;
use wb_expr::library::{Contents, contents, is_contiguous};
use wb_expr::{Context, Value};
use wb_symbols::{Type, TypeKind};
use wb_sys::files::{NewFile, Readers};
use wb_target::{Address, Machine};

/// How much is read at a time, so that an array of any size needs little memory and Ctrl-C is
/// heeded.
const CHUNK: u64 = 1 << 20;
const MAP_COLUMNS: u64 = 64;
const MAP_ROWS: u64 = 32;

pub fn register(table: &mut Table) {
    table
        .add(
            "dump npy",
            save,
            "Save an array of numbers, with its shape and type, for NumPy's load.\nUsage: dump npy FILE ARRAY",
        )
        .complete(Complete::File)
        .once();
}

enum Storage {
    Memory(Address),
    /// It was in registers, or in the history.
    Bytes(Vec<u8>),
}

struct Array {
    storage: Storage,
    element: Numeric,
    element_name: String,
    /// The slowest axis first.
    shape: Vec<u64>,
}

/// The length and element of one axis: of an array, or of a vector type such as `float4`.
fn axis(ty: &Type) -> Option<(u64, Type)> {
    match ty.bare_kind() {
        TypeKind::Array { element, .. } => Some((ty.bare().array_length()?, element.clone())),
        _ => {
            // A vector of three may have room for four.
            let (element, _) = wb_expr::gpu_types::short_vector(ty)?;
            Some((ty.size().checked_div(element.size())?, element))
        }
    }
}

/// A container whose items lie side by side, as the array that they make.
fn contiguous(value: &Value, context: &dyn Context) -> Option<Value> {
    let (length, mut items) = match contents(value, context)? {
        Contents::Alias(array) => return Some(array),
        Contents::Container { length: Some(length), items, .. } if is_contiguous(value.ty()) => {
            (length, items)
        }
        _ => return None,
    };
    let first = items.next()?.ok()?;
    Some(Value::at(first.ty().array(Some(length)), first.address()?))
}

impl Array {
    fn evaluate(debugger: &mut Debugger, expression: &str) -> Result<Self> {
        let context = debugger.engine.evaluation(debugger.scope);
        let value = wb_expr::evaluate(expression, &context)?.referent(&context)?;
        let value = contiguous(&value, &context).unwrap_or(value);
        let (mut shape, mut ty) = (Vec::new(), value.ty().clone());
        while let Some((length, element)) = axis(&ty) {
            shape.push(length);
            ty = element;
        }
        let element_name = wb_expr::type_name(ty.unqualified(), &context);
        if shape.is_empty() {
            bail!(
                "That is not an array: its type is {element_name}. For N elements at a pointer, write *POINTER@N."
            );
        }
        let element = Numeric::of(&ty)
            .ok_or_else(|| error!("The elements are not numbers: their type is {element_name}."))?;
        let size = shape.iter().try_fold(ty.size(), |size, &length| size.checked_mul(length));
        if size.is_none_or(|size| size == 0) {
            bail!("The array is empty, or its length is not known.");
        }
        let storage = match value.address() {
            Some(address) => Storage::Memory(address),
            None if value.absence(&context)?.is_some() => {
                bail!("Some of the array has been optimized out.")
            }
            None => Storage::Bytes(value.bytes(&context)?.to_vec()),
        };
        Ok(Self { storage, element, element_name, shape })
    }

    fn count(&self) -> u64 {
        self.shape.iter().product()
    }

    fn each_chunk(&self, debugger: &Debugger, mut visit: impl FnMut(&[u8]) -> Result) -> Result {
        let start = match &self.storage {
            Storage::Bytes(bytes) => return visit(bytes),
            Storage::Memory(start) => start,
        };
        let (view, size) =
            (debugger.engine.view(debugger.scope)?, self.count() * self.element.size() as u64);
        let mut buffer = vec![0; CHUNK.min(size) as usize];
        for offset in (0..size).step_by(CHUNK as usize) {
            debugger.check_interrupt()?;
            let chunk = &mut buffer[..CHUNK.min(size - offset) as usize];
            view.read_memory(start.plus(offset), chunk)?;
            visit(chunk)?;
        }
        Ok(())
    }

    fn each_number(&self, debugger: &Debugger, mut visit: impl FnMut(u64, Number)) -> Result {
        let mut indices = 0..;
        self.each_chunk(debugger, |chunk| {
            let elements = chunk.chunks_exact(self.element.size()).zip(&mut indices);
            Ok(elements.for_each(|(bytes, index)| visit(index, self.element.decode(bytes))))
        })
    }

    /// As `[3][17]`.
    fn subscripts(&self, mut index: u64) -> String {
        let mut text = String::new();
        for length in self.shape.iter().rev() {
            text.insert_str(0, &format!("[{}]", index % length));
            index /= length;
        }
        text
    }
}

/// How many elements are of some kind, and the first of them.
#[derive(Default)]
struct Tally {
    count: u64,
    first: u64,
}

impl Tally {
    fn add(&mut self, index: u64) {
        self.first = if self.count == 0 { index } else { self.first };
        self.count += 1;
    }
}

#[derive(Default)]
struct Summary {
    /// Of the finite elements, each with its first index.
    least: Option<(Number, u64)>,
    greatest: Option<(Number, u64)>,
    sum: f64,
    zeros: Tally,
    nans: Tally,
    infinities: Tally,
}

impl Summary {
    fn add(&mut self, index: u64, number: Number) {
        let real = number.real();
        if !real.is_finite() {
            return if real.is_nan() { &mut self.nans } else { &mut self.infinities }.add(index);
        }
        if real == 0.0 {
            self.zeros.add(index);
        }
        self.sum += real;
        self.least = self.least.filter(|(least, _)| *least <= number).or(Some((number, index)));
        self.greatest =
            self.greatest.filter(|(greatest, _)| *greatest >= number).or(Some((number, index)));
    }

    fn show(&self, debugger: &Debugger, array: &Array) {
        let shape: String = array.shape.iter().map(|length| format!("[{length}]")).collect();
        say!(debugger, "{} {shape}", Style::Plain.of(&array.element_name));
        for (name, extreme) in [("minimum", self.least), ("maximum", self.greatest)] {
            if let Some((number, index)) = extreme {
                say!(
                    debugger,
                    "{name:10} {} at {}",
                    array.element.text(number),
                    array.subscripts(index)
                );
            }
        }
        let finite = array.count() - self.nans.count - self.infinities.count;
        if finite > 0 {
            let precision =
                if array.element.size() == 8 { Numeric::Double } else { Numeric::Single };
            say!(
                debugger,
                "{:10} {}",
                "mean",
                precision.text(Number::Real(self.sum / finite as f64))
            );
        }
        let is_real = !matches!(array.element, Numeric::Bool | Numeric::Integer { .. });
        let tallies =
            [("zeros", &self.zeros), ("NaNs", &self.nans), ("infinities", &self.infinities)];
        for (name, tally) in &tallies[..if is_real { 3 } else { 1 }] {
            match tally.count {
                0 => say!(debugger, "{name:10} 0"),
                count => say!(
                    debugger,
                    "{name:10} {count}, the first at {}",
                    array.subscripts(tally.first)
                ),
            }
        }
    }
}

/// How elements fall into the cells of a heat map.
struct Cells {
    /// Elements in a row of the array. A flat one is folded.
    row_length: u64,
    /// The elements across and down that one cell stands for.
    across: u64,
    down: u64,
    columns: u64,
    rows: u64,
}

impl Cells {
    fn new(array: &Array) -> Self {
        let (count, last) = (array.count(), array.shape[array.shape.len() - 1]);
        let row_length = if count == last {
            count.min(count.div_ceil(MAP_COLUMNS * MAP_ROWS) * MAP_COLUMNS)
        } else {
            last
        };
        let row_count = count.div_ceil(row_length);
        let (across, down) = (row_length.div_ceil(MAP_COLUMNS), row_count.div_ceil(MAP_ROWS));
        Self {
            row_length,
            across,
            down,
            columns: row_length.div_ceil(across),
            rows: row_count.div_ceil(down),
        }
    }

    fn of(&self, index: u64) -> usize {
        (index / self.row_length / self.down * self.columns + index % self.row_length / self.across)
            as usize
    }
}

impl Debugger {
    pub(super) fn show_summary(&mut self, expression: &str) -> Result {
        let (array, mut summary) = (Array::evaluate(self, expression)?, Summary::default());
        array.each_number(self, |index, number| summary.add(index, number))?;
        Ok(summary.show(self, &array))
    }

    pub(super) fn show_heat_map(&mut self, expression: &str) -> Result {
        let (array, mut summary) = (Array::evaluate(self, expression)?, Summary::default());
        let cells = Cells::new(&array);
        // A NaN or an infinity carries through the sum, so that no cell can hide one.
        let mut sums = vec![(0.0, 0u64); (cells.columns * cells.rows) as usize];
        array.each_number(self, |index, number| {
            summary.add(index, number);
            let (sum, count) = &mut sums[cells.of(index)];
            (*sum, *count) = (*sum + number.real(), *count + 1);
        })?;
        let means: Vec<f64> =
            sums.iter().filter(|(_, count)| *count > 0).map(|&(sum, n)| sum / n as f64).collect();
        let scale = Scale::of(means.iter().copied());
        let label = |row: u64| array.subscripts(row * cells.down * cells.row_length);
        let width = (0..cells.rows).map(|row| label(row).len()).max().unwrap_or(0);
        for (row, means) in (0..).zip(means.chunks(cells.columns as usize)) {
            let cell = |mean: &f64| match scale.mark(*mean) {
                (bar, Some(level)) => Style::Heat(level).of(bar).to_string(),
                (letter, None) => Style::Title.of(letter).to_string(),
            };
            say!(self, "{:>width$} {}", label(row), means.iter().map(cell).collect::<String>());
        }
        if scale.least <= scale.greatest {
            let ramp: String = (0..Scale::LEVELS)
                .map(|it| Style::Heat(it).of(Scale::bar(it)).to_string())
                .collect();
            let [least, greatest] =
                [scale.least, scale.greatest].map(|end| Numeric::Single.text(Number::Real(end)));
            let each = match (cells.down, cells.across) {
                (1, 1) => String::new(),
                (1, across) => format!("; a cell is the mean of {across}"),
                (down, across) => format!("; a cell is the mean of {down} by {across}"),
            };
            say!(self, "{:width$} {least} {ramp} {greatest}{each}", "");
        }
        Ok(summary.show(self, &array))
    }
}

/// Version 1.0 of NumPy's format. It has no bfloat16 and no smaller floats, which are widened.
fn npy_header(element: Numeric, shape: &[u64]) -> Vec<u8> {
    const MAGIC: &[u8] = b"\x93NUMPY\x01\x00";
    let (letter, size) = match element {
        Numeric::Bool => ('b', 1),
        Numeric::Integer { size, signed } => (if signed { 'i' } else { 'u' }, size),
        Numeric::Brain | Numeric::Small(_) => ('f', 4),
        real => ('f', real.size()),
    };
    let shape: String = shape.iter().map(|length| format!("{length},")).collect();
    let fields =
        format!("{{'descr': '<{letter}{size}', 'fortran_order': False, 'shape': ({shape})}}");
    let length = (MAGIC.len() + 2 + fields.len() + 1).next_multiple_of(64) - MAGIC.len() - 2;
    [
        MAGIC,
        &(length as u16).to_le_bytes(),
        format!("{fields:width$}\n", width = length - 1).as_bytes(),
    ]
    .concat()
}

fn save(debugger: &mut Debugger, arguments: &str) -> Result {
    let (name, expression) = crate::arguments::next_file_name(arguments);
    if expression.is_empty() {
        bail!("Usage: dump npy FILE ARRAY");
    }
    let (path, array) = (expand_home(&name), Array::evaluate(debugger, expression)?);
    let failed = |error: std::io::Error| crate::file_error(&path, &error);
    // An older file stays as it was unless the whole array could be read.
    let mut new = NewFile::create(&path, Readers::Usual).map_err(failed)?;
    let file = &mut new.file;
    let written =
        file.write_all(&npy_header(array.element, &array.shape)).map_err(failed).and_then(|()| {
            array.each_chunk(debugger, |chunk| {
                let widened = || -> Vec<u8> {
                    let numbers = chunk.chunks_exact(array.element.size());
                    numbers
                        .flat_map(|it| (array.element.decode(it).real() as f32).to_le_bytes())
                        .collect()
                };
                if matches!(array.element, Numeric::Brain | Numeric::Small(_)) {
                    file.write_all(&widened())
                } else {
                    file.write_all(chunk)
                }
                .map_err(failed)
            })
        });
    written.and_then(|()| new.finish().map_err(failed))
}
