//! The way out of an error, as a value, so that each front end can word it: as a flag, a keyword or a method.

/// A setting or an option that an error's advice can name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    /// The emulator as the device.
    Emulator,
    /// The device budget, with its bytes if the advice names a size.
    DeviceMemory(Option<usize>),
    /// A pinned budget of this many bytes.
    PinnedMemory(usize),
    /// Elements of two raw bytes are bfloat16.
    RawIsBf16,
    /// The most pairs that a search may find.
    MaxPairs,
    /// Each column is standardised.
    Standardize,
    /// NaN marks a missing value.
    MissingNan,
    /// A reduction keeps the axis that it reduces.
    KeepDims,
    /// A complex result: of 128 bits if true, and else of 64.
    ComplexResult(bool),
    /// An element-wise product.
    MultiplyElements,
    /// A rotation of an array's axes.
    Rotation {
        /// The axis that comes first after the rotation.
        first: usize,
        /// The number of axes.
        rank: usize,
    },
    /// For A and for B: `true` to transpose the factor, `false` to stop transposing it, and `None` to leave it.
    Transposes([Option<bool>; 2]),
}

/// A sentence that may name one [`Setting`].
#[derive(Clone, Debug)]
pub struct Advice {
    before: String,
    setting: Option<(Setting, &'static str)>,
}

impl Advice {
    /// A sentence that consists of the text `before`, the setting in the caller's terms, and the text `after`.
    pub fn naming(before: impl Into<String>, setting: Setting, after: &'static str) -> Self {
        Self { before: before.into(), setting: Some((setting, after)) }
    }

    /// The advice to raise the device budget to at least `bytes`.
    pub fn to_give_device_memory(bytes: usize) -> Self {
        Self::naming("give ", Setting::DeviceMemory(Some(bytes)), " or more")
    }

    /// The device budget that this advice asks for, if it asks for one.
    pub fn device_memory(&self) -> Option<usize> {
        if let Some((Setting::DeviceMemory(bytes), _)) = self.setting { bytes } else { None }
    }

    /// The sentence, with its setting as `spell` writes it.
    pub fn worded(&self, spell: impl Fn(Setting) -> String) -> String {
        let rest = self.setting.map(|(setting, after)| spell(setting) + after);
        format!("{}{}", self.before, rest.unwrap_or_default())
    }
}

impl<T: Into<String>> From<T> for Advice {
    fn from(text: T) -> Self {
        Self { before: text.into(), setting: None }
    }
}

impl Setting {
    /// Puts the changes of [`Self::Transposes`] into words. `word` does so for one factor, which is "a" or "b".
    pub fn each_factor(changes: [Option<bool>; 2], word: impl Fn(&str, bool) -> String) -> String {
        let words = ["a", "b"].into_iter().zip(changes).filter_map(|(factor, change)| Some(word(factor, change?)));
        words.collect::<Vec<_>>().join(" and ")
    }

    /// Lists the axes of a [`Self::Rotation`], with `separator` between them.
    pub fn axes(first: usize, rank: usize, separator: &str) -> String {
        (first..rank).chain(0..first).map(|axis| axis.to_string()).collect::<Vec<_>>().join(separator)
    }

    /// The setting as a caller of the Rust library writes it.
    pub(super) fn in_rust(self) -> String {
        match self {
            Self::Emulator => "`Builder::device(DeviceChoice::Emulator)`".into(),
            Self::DeviceMemory(None) => "`Builder::device_memory`".into(),
            Self::DeviceMemory(Some(bytes)) => format!("`Builder::device_memory({bytes})`"),
            Self::PinnedMemory(bytes) => format!("`Builder::pinned_memory({bytes})`"),
            Self::RawIsBf16 => "`MatrixFile::open_with_bf16`".into(),
            Self::Standardize => "`Input::standardize`".into(),
            Self::MissingNan => "`Input::missing(f64::NAN)`".into(),
            Self::MaxPairs => "`Pairs::max_pairs`".into(),
            Self::KeepDims => "`View::t` or `Request::keepdims`".into(),
            Self::ComplexResult(is_wide) => format!("an output of `DType::{}`", if is_wide { "C128" } else { "C64" }),
            Self::Rotation { first, rank } => {
                format!("`Request::transpose(a).axes([{}])`", Self::axes(first, rank, ", "))
            }
            Self::MultiplyElements => "`Request::map(Operator::Mul, ..)`".into(),
            Self::Transposes(changes) => Self::each_factor(changes, |factor, transposes| match transposes {
                true => format!("pass `{factor}.t()`"),
                false => format!("pass `{factor}` without `t()`"),
            }),
        }
    }
}
