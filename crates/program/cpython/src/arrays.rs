//! The arrays of NumPy, CuPy and PyTorch. The last two have no stable layout, so their fields are
//! found by looking for a shape that agrees with the count of elements beside it.

use wb_symbols::{SmallFloat, Specials};

use crate::{Contents, Error, Object, Python, Result};

const MOST_AXES: u64 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    Bool,
    Signed(u64),
    Unsigned(u64),
    Float(u64),
    Brain,
    Small(SmallFloat),
    Complex(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    pub length: u64,
    /// In bytes.
    pub stride: i64,
}

#[derive(Clone, Debug)]
pub struct Array {
    /// The slowest first.
    pub axes: Vec<Axis>,
    /// `None` for what is no plain number.
    pub element: Option<Element>,
    pub device: String,
    /// Of the first element. `None` if the elements are not simply in memory.
    pub data: Option<u64>,
}

impl Element {
    pub fn size(self) -> u64 {
        match self {
            Self::Bool | Self::Small(_) => 1,
            Self::Brain => 2,
            Self::Signed(size) | Self::Unsigned(size) | Self::Float(size) | Self::Complex(size) => {
                size
            }
        }
    }

    pub fn name(self) -> String {
        let bits = 8 * self.size();
        match self {
            Self::Bool => "bool".into(),
            Self::Signed(_) => format!("int{bits}"),
            Self::Unsigned(_) => format!("uint{bits}"),
            Self::Float(_) => format!("float{bits}"),
            Self::Brain => "bfloat16".into(),
            Self::Complex(_) => format!("complex{bits}"),
            Self::Small(SmallFloat { exponent_bits, fraction_bits, specials }) => {
                let suffix = match specials {
                    Specials::OneNan => "fn",
                    Specials::NanForMinusZero => "fnuz",
                    _ => "",
                };
                format!("float8_e{exponent_bits}m{fraction_bits}{suffix}")
            }
        }
    }

    fn of_numpy(letter: u8) -> Option<Self> {
        Some(match letter {
            b'?' => Self::Bool,
            b'b' => Self::Signed(1),
            b'h' => Self::Signed(2),
            b'i' => Self::Signed(4),
            b'l' | b'q' => Self::Signed(8),
            b'B' => Self::Unsigned(1),
            b'H' => Self::Unsigned(2),
            b'I' => Self::Unsigned(4),
            b'L' | b'Q' => Self::Unsigned(8),
            b'e' => Self::Float(2),
            b'f' => Self::Float(4),
            b'd' => Self::Float(8),
            b'F' => Self::Complex(8),
            b'D' => Self::Complex(16),
            _ => return None,
        })
    }

    fn of_torch(scalar_type: u64) -> Option<Self> {
        let small = |exponent_bits, fraction_bits, specials| {
            Self::Small(SmallFloat { exponent_bits, fraction_bits, specials })
        };
        Some(match scalar_type {
            0 => Self::Unsigned(1),
            1..=4 => Self::Signed(1 << (scalar_type - 1)),
            5..=7 => Self::Float(2 << (scalar_type - 5)),
            9 => Self::Complex(8),
            10 => Self::Complex(16),
            11 => Self::Bool,
            15 => Self::Brain,
            23 => small(5, 2, Specials::Ieee),
            24 => small(4, 3, Specials::OneNan),
            25 => small(5, 2, Specials::NanForMinusZero),
            26 => small(4, 3, Specials::NanForMinusZero),
            27..=29 => Self::Unsigned(2 << (scalar_type - 27)),
            _ => return None,
        })
    }
}

fn axes(lengths: &[u64], strides: &[u64], unit: u64) -> Vec<Axis> {
    let axis =
        |(&length, stride): (&u64, &u64)| Axis { length, stride: stride.wrapping_mul(unit) as i64 };
    lengths.iter().zip(strides).map(axis).collect()
}

fn product(lengths: &[u64]) -> Option<u64> {
    lengths.iter().try_fold(1u64, |count, &length| count.checked_mul(length))
}

impl Python<'_> {
    pub(crate) fn library_contents(&self, object: Object) -> Result<Contents> {
        let field = |size| self.number(self.field_address(object, 0), 0, size);
        for name in self.base_names(object)? {
            let array = match name.as_str() {
                // What lies under its mask is not among its elements.
                "MaskedArray" => None,
                // Its rows are matrices too, so its subscripts are not an array's.
                "matrix" => None,
                "numpy.ndarray" => Some(self.numpy_array(object)?),
                "cupy._core.core._ndarray_base" | "cupy._ndarray_base" => {
                    (1..=2).find_map(|word| self.cupy_array(object, 8 * word).ok())
                }
                "torch._C.TensorBase" => (0..2).find_map(|word| self.tensor(object, 8 * word).ok()),
                "numpy.bool" | "numpy.bool_" => return Ok(Contents::Bool(field(1)? != 0)),
                "numpy.int32" => return Ok(Contents::Int((field(4)? as i32).to_string())),
                "numpy.int64" => return Ok(Contents::Int((field(8)? as i64).to_string())),
                "numpy.float32" => {
                    return Ok(Contents::Float(f32::from_bits(field(4)? as u32).into()));
                }
                "numpy.float64" => return Ok(Contents::Float(f64::from_bits(field(8)?))),
                _ => continue,
            };
            return Ok(array.map_or(Contents::Other, Contents::Array));
        }
        Ok(Contents::Other)
    }

    fn numpy_element(&self, dtype: Object) -> Result<Option<Element>> {
        let [_, letter, byte_order, ..] = self.field(dtype, 8)?.to_le_bytes();
        // Types from other packages have letters of their own choosing, but numbers above NumPy's.
        let is_built_in = self.field(dtype, 8)? >> 32 < 24;
        Ok(if is_built_in && byte_order != b'>' { Element::of_numpy(letter) } else { None })
    }

    fn numpy_array(&self, array: Object) -> Result<Array> {
        let rank = u64::from(self.field(array, 8)? as u32);
        if rank > MOST_AXES {
            return Err(Error::Damaged(array.0));
        }
        let lengths = self.words(self.field(array, 16)?, rank)?;
        let strides = self.words(self.field(array, 24)?, rank)?;
        Ok(Array {
            axes: axes(&lengths, &strides, 1),
            element: self.numpy_element(Object(self.field(array, 40)?))?,
            device: "cpu".into(),
            data: Some(self.field(array, 0)?),
        })
    }

    /// If its count of elements is at `offset`. Two `std::vector`s and three flags follow.
    fn cupy_array(&self, array: Object, offset: u64) -> Result<Array> {
        let vector = |offset| {
            let start = self.field(array, offset)?;
            match self.field(array, offset + 8)?.wrapping_sub(start) / 8 {
                count @ ..=MOST_AXES => self.words(start, count),
                _ => Err(Error::Damaged(array.0)),
            }
        };
        let lengths = vector(offset + 8)?;
        let strides = vector(offset + 32)?;
        let dtype = Object(self.field(array, offset + 72)?);
        let pointer = Object(self.field(array, offset + 80)?);
        if product(&lengths) != Some(self.field(array, offset)?)
            || !self.type_name(pointer)?.ends_with("MemoryPointer")
        {
            return Err(Error::Damaged(array.0));
        }
        Ok(Array {
            axes: axes(&lengths, &strides, 1),
            element: self.numpy_element(dtype)?,
            device: format!("cuda:{}", self.field(pointer, 16)? as i32),
            data: Some(self.field(pointer, 8)?),
        })
    }

    /// If the pointer to its `TensorImpl` is at `offset`.
    fn tensor(&self, tensor: Object, offset: u64) -> Result<Array> {
        let inner = self.field(tensor, offset)?;
        let found = (5..=12).find_map(|word| self.tensor_with_rank_at(inner, 8 * word).ok());
        found.ok_or(Error::Damaged(tensor.0))
    }

    fn tensor_with_rank_at(&self, tensor: u64, offset: u64) -> Result<Array> {
        const INLINE_AXES: u64 = 5;
        let start = tensor.wrapping_add(offset);
        let rank = self.word(start, 0)?;
        let (lengths, strides) = match rank {
            ..=INLINE_AXES => (start + 8, start + 8 + 8 * INLINE_AXES),
            6..=MOST_AXES => (self.word(start, 8)?, self.word(start, 8)?.wrapping_add(8 * rank)),
            _ => return Err(Error::Damaged(tensor)),
        };
        let lengths = self.words(lengths, rank)?;
        let strides = self.words(strides, rank)?;
        let [_, _, device_type, device_index, has_device, ..] =
            self.word(start, 104)?.to_le_bytes();
        if has_device != 1 || product(&lengths) != Some(self.word(start, 96)?) {
            return Err(Error::Damaged(tensor));
        }
        let element = Element::of_torch(self.number(start, 104, 2)?);
        let size = element.map_or(0, Element::size);
        let first = self.word(start, 88)?.wrapping_mul(size);
        let device = match device_type {
            0 => "cpu".into(),
            1 | 6 => format!("cuda:{device_index}"),
            9 => "meta".into(),
            other => format!("device type {other}"),
        };
        let axes = axes(&lengths, &strides, size);
        // A conjugate view has the bytes of the original.
        let is_plain = !matches!(element, Some(Element::Complex(_)));
        let storage = if is_plain { self.storage(tensor, first, &axes) } else { None };
        Ok(Array { axes, element, device, data: storage })
    }

    /// The address of a tensor's first element, if all of them lie within its storage.
    fn storage(&self, tensor: u64, first: u64, axes: &[Axis]) -> Option<u64> {
        let storage = self.word(tensor, 16).ok()?;
        let data = self.word(storage, 16).ok()?;
        let size = self.word(storage, 48).ok()?;
        let reach = |axis: &Axis| axis.length.saturating_sub(1).saturating_mul(axis.stride as u64);
        let last = axes.iter().map(reach).fold(first, u64::saturating_add);
        (data != 0 && last < size).then(|| data.wrapping_add(first))
    }
}
