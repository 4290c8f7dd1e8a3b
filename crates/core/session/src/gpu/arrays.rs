//! A large array at a glance: its extremes, a heat map, or a file for NumPy.

use crate::numbers::{Number, Numeric};
use crate::{Error, Result, Session};
use serde::{Deserialize, Serialize};
use std::io::Write;
use std::path::Path;
use wb_expr::language::subscripts;
use wb_expr::library::{Contents, contents, is_contiguous};
use wb_expr::{Context, Value};
use wb_symbols::{Language, Location, Type, TypeKind};
use wb_sys::files::{NewFile, Readers};

/// How much is read at a time, so that an array of any size needs little memory and Ctrl-C is
/// heeded.
const CHUNK: u64 = 1 << 20;

const MAP_COLUMNS: u64 = 64;

const MAP_ROWS: u64 = 32;

enum Storage {
    Memory(Location),
    /// It was in registers, or in the history.
    Bytes(Vec<u8>),
}

struct Array {
    storage: Storage,
    element: Numeric,
    /// Each element is two numbers, which only NumPy's format can hold.
    is_complex: bool,
    element_name: String,
    /// The slowest axis first.
    shape: Vec<u64>,
    /// The first index of each axis.
    origin: Vec<i64>,
    language: Language,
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
    fn evaluate(session: &mut Session, expression: &str) -> Result<Self> {
        let context = session.engine.evaluation(session.selection);
        Self::of(&wb_expr::evaluate(expression, &context)?, &context)
    }

    fn of(value: &Value, context: &dyn Context) -> Result<Self> {
        let value = value.referent(context)?;
        let value = wb_expr::language::python::array_data(value, context)?;
        let value = contiguous(&value, context).unwrap_or(value);
        let mut shape = Vec::new();
        let mut ty = value.ty().clone();
        if value.ty().has_descriptor()
            && let Some(why) = value.absence(context)?
        {
            return Err(wb_expr::Error::Absent(why).into());
        }
        let mut origin = Vec::new();
        while let Some((length, element)) = axis(&ty) {
            origin.push(ty.first_index());
            shape.push(length);
            ty = element;
        }
        let element_name = wb_expr::type_name(ty.unqualified(), context);
        if shape.is_empty() {
            bail!(
                "That is not an array: its type is {element_name}. For N elements at a pointer, \
                 write *POINTER@N."
            );
        }
        let part = match ty.bare_kind() {
            TypeKind::Complex(part) if matches!(part.size(), 4 | 8) => Some(part),
            _ => None,
        };
        let is_complex = part.is_some();
        let element = Numeric::of(part.unwrap_or(&ty)).ok_or_else(|| {
            Error::new(format!("The elements are not numbers: their type is {element_name}."))
        })?;
        let size = shape.iter().try_fold(ty.size(), |size, &length| size.checked_mul(length));
        if size.is_none_or(|size| size == 0) {
            bail!("The array is empty, or its length is not known.");
        }
        let storage = match value.location().filter(|it| it.address_of_byte(0).is_some()) {
            Some(location) => Storage::Memory(location.clone()),
            None if value.absence(context)?.is_some() => {
                bail!("Some of the array has been optimized out.")
            }
            None => Storage::Bytes(value.bytes(context)?.to_vec()),
        };
        Ok(Self {
            storage,
            element,
            is_complex,
            element_name,
            shape,
            origin,
            language: context.language(),
        })
    }

    fn count(&self) -> u64 {
        self.shape.iter().product()
    }

    fn each_chunk(&self, session: &Session, mut visit: impl FnMut(&[u8]) -> Result) -> Result {
        let start = match &self.storage {
            Storage::Bytes(bytes) => return visit(bytes),
            Storage::Memory(start) => start,
        };
        let view = session.engine.view(session.selection)?;
        let parts = if self.is_complex { 2 } else { 1 };
        let size = self.count() * parts * self.element.size() as u64;
        let mut buffer = vec![0; CHUNK.min(size) as usize];
        for offset in (0..size).step_by(CHUNK as usize) {
            session.check_interrupt()?;
            let chunk = &mut buffer[..CHUNK.min(size - offset) as usize];
            start.plus_bytes(offset).read(&view, chunk).map_err(wb_expr::Error::from)?;
            visit(chunk)?;
        }
        Ok(())
    }

    fn each_number(&self, session: &Session, mut visit: impl FnMut(u64, Number)) -> Result {
        if self.is_complex {
            bail!("Complex numbers have no order: take their real or imaginary parts.");
        }
        let mut indices = 0..;
        self.each_chunk(session, |chunk| {
            let elements = chunk.chunks_exact(self.element.size()).zip(&mut indices);
            elements.for_each(|(bytes, index)| visit(index, self.element.decode(bytes)));
            Ok(())
        })
    }
}

pub struct ArrayContents {
    pub element: Numeric,
    /// The slowest axis first.
    pub shape: Vec<u64>,
    pub bytes: Vec<u8>,
}

/// How many elements are of some kind, and the first of them.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    pub count: u64,
    pub first: u64,
}

impl Tally {
    fn add(&mut self, index: u64) {
        if self.count == 0 {
            self.first = index;
        }
        self.count += 1;
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ArraySummary {
    pub element: Numeric,
    pub element_name: String,
    /// The slowest axis first.
    pub shape: Vec<u64>,
    origin: Vec<i64>,
    language: Language,
    /// Of the finite elements, each with its first index.
    pub least: Option<(Number, u64)>,
    pub greatest: Option<(Number, u64)>,
    sum: f64,
    pub zeros: Tally,
    pub nans: Tally,
    pub infinities: Tally,
}

impl ArraySummary {
    fn new(array: &Array) -> Self {
        Self {
            element: array.element,
            element_name: array.element_name.clone(),
            shape: array.shape.clone(),
            origin: array.origin.clone(),
            language: array.language,
            least: None,
            greatest: None,
            sum: 0.0,
            zeros: Tally::default(),
            nans: Tally::default(),
            infinities: Tally::default(),
        }
    }

    fn add(&mut self, index: u64, number: Number) {
        let real = number.real();
        if real.is_nan() {
            return self.nans.add(index);
        }
        if real.is_infinite() {
            return self.infinities.add(index);
        }
        if real == 0.0 {
            self.zeros.add(index);
        }
        self.sum += real;
        self.least = self.least.filter(|(least, _)| *least <= number).or(Some((number, index)));
        self.greatest =
            self.greatest.filter(|(greatest, _)| *greatest >= number).or(Some((number, index)));
    }

    /// Of the finite elements.
    pub fn mean(&self) -> Option<f64> {
        let finite = self.shape.iter().product::<u64>() - self.nans.count - self.infinities.count;
        (finite > 0).then(|| self.sum / finite as f64)
    }

    /// As `[3][17]`, or `(18,4)`.
    pub fn subscripts(&self, mut index: u64) -> String {
        let mut indices = Vec::new();
        for (length, &first) in self.shape.iter().zip(&self.origin).rev() {
            indices.insert(0, (i128::from(first) + i128::from(index % length)).to_string());
            index /= length;
        }
        subscripts(&indices, self.language)
    }

    /// The lengths, written as subscripts are.
    pub fn extents(&self) -> String {
        subscripts(&self.shape.iter().map(u64::to_string).collect::<Vec<_>>(), self.language)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HeatMap {
    pub summary: ArraySummary,
    /// Each row's first element, and the mean of each of its cells.
    pub rows: Vec<(u64, Vec<f64>)>,
    /// The elements down and across that one cell stands for.
    pub cell: (u64, u64),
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
        let count = array.count();
        let last = array.shape[array.shape.len() - 1];
        let row_length = if count == last {
            count.min(count.div_ceil(MAP_COLUMNS * MAP_ROWS) * MAP_COLUMNS)
        } else {
            last
        };
        let row_count = count.div_ceil(row_length);
        let across = row_length.div_ceil(MAP_COLUMNS);
        let down = row_count.div_ceil(MAP_ROWS);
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

/// Version 1.0 of NumPy's format. It has no bfloat16 and no smaller floats, which are widened.
fn npy_header(array: &Array) -> Vec<u8> {
    const MAGIC: &[u8] = b"\x93NUMPY\x01\x00";
    let (letter, size) = match array.element {
        part if array.is_complex => ('c', 2 * part.size()),
        Numeric::Bool => ('b', 1),
        Numeric::Integer { size, signed } => (if signed { 'i' } else { 'u' }, size),
        Numeric::Brain | Numeric::Small(_) => ('f', 4),
        real => ('f', real.size()),
    };
    // The axes keep the order that the program's own subscripts have.
    let mut lengths = array.shape.clone();
    let is_column_major = array.language == Language::Fortran;
    if is_column_major {
        lengths.reverse();
    }
    let order = if is_column_major { "True" } else { "False" };
    let shape: String = lengths.iter().map(|length| format!("{length},")).collect();
    let fields =
        format!("{{'descr': '<{letter}{size}', 'fortran_order': {order}, 'shape': ({shape})}}");
    let length = (MAGIC.len() + 2 + fields.len() + 1).next_multiple_of(64) - MAGIC.len() - 2;
    [
        MAGIC,
        &(length as u16).to_le_bytes(),
        format!("{fields:width$}\n", width = length - 1).as_bytes(),
    ]
    .concat()
}

impl Session {
    pub fn summarise_array(&mut self, expression: &str) -> Result<ArraySummary> {
        let array = Array::evaluate(self, expression)?;
        let mut summary = ArraySummary::new(&array);
        array.each_number(self, |index, number| summary.add(index, number))?;
        Ok(summary)
    }

    pub fn heat_map(&mut self, expression: &str) -> Result<HeatMap> {
        let array = Array::evaluate(self, expression)?;
        let mut summary = ArraySummary::new(&array);
        let cells = Cells::new(&array);
        // A NaN or an infinity carries through the sum, so that no cell can hide one.
        let mut sums = vec![(0.0, 0u64); (cells.columns * cells.rows) as usize];
        array.each_number(self, |index, number| {
            summary.add(index, number);
            let (sum, count) = &mut sums[cells.of(index)];
            *sum += number.real();
            *count += 1;
        })?;
        let means: Vec<f64> =
            sums.iter().filter(|(_, count)| *count > 0).map(|&(sum, n)| sum / n as f64).collect();
        let rows = (0..)
            .zip(means.chunks(cells.columns as usize))
            .map(|(row, means)| (row * cells.down * cells.row_length, means.to_vec()));
        Ok(HeatMap { summary, rows: rows.collect(), cell: (cells.down, cells.across) })
    }

    /// The numbers of an array that lies in the selected thread or lane. Floats of fewer than 32
    /// bits are widened to that, which is exact.
    pub fn array_contents(&mut self, value: &Value) -> Result<ArrayContents> {
        let array = Array::of(value, &self.engine.evaluation(self.selection))?;
        let is_narrow = matches!(array.element, Numeric::Half | Numeric::Brain | Numeric::Small(_));
        let element = if is_narrow { Numeric::Single } else { array.element };
        let mut bytes = Vec::new();
        let size = usize::try_from(array.count())?.saturating_mul(element.size());
        if bytes.try_reserve_exact(size).is_err() {
            bail!("There is no room for the array's {size} bytes.");
        }
        array.each_chunk(self, |chunk| {
            if is_narrow {
                let numbers = chunk.chunks_exact(array.element.size());
                bytes.extend(
                    numbers.flat_map(|it| (array.element.decode(it).real() as f32).to_le_bytes()),
                );
            } else {
                bytes.extend_from_slice(chunk);
            }
            Ok(())
        })?;
        Ok(ArrayContents { element, shape: array.shape, bytes })
    }

    /// An older file stays as it was unless the whole array could be read.
    pub fn save_npy(&mut self, expression: &str, path: &Path) -> Result {
        let array = Array::evaluate(self, expression)?;
        let failed = |error: std::io::Error| Error::of_file(path, &error);
        let mut new = NewFile::create(path, Readers::Usual).map_err(failed)?;
        new.file.write_all(&npy_header(&array)).map_err(failed)?;
        array.each_chunk(self, |chunk| {
            if !matches!(array.element, Numeric::Brain | Numeric::Small(_)) {
                return new.file.write_all(chunk).map_err(failed);
            }
            let numbers = chunk.chunks_exact(array.element.size());
            let widened: Vec<u8> = numbers
                .flat_map(|it| (array.element.decode(it).real() as f32).to_le_bytes())
                .collect();
            new.file.write_all(&widened).map_err(failed)
        })?;
        new.finish().map_err(failed)
    }
}
