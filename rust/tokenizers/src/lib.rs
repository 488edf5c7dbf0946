//! Hugging Face's tokenizers, for src/features/tokenizer.cpp, which declares these functions again.

use std::borrow::Cow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use tokenizers::{Encoding, PostProcessor, Result, Tokenizer, TruncationDirection, TruncationParams};

/// Bytes that the caller owns.
#[repr(C)]
pub struct Text {
    start: *const u8,
    size: usize,
}

impl Text {
    unsafe fn read(&self) -> Cow<'_, str> {
        if self.size == 0 {
            return Cow::Borrowed("");
        }
        String::from_utf8_lossy(unsafe { std::slice::from_raw_parts(self.start, self.size) })
    }
}

/// Where a failure leaves its reason, which ends with a zero.
type Reason = [u8; 256];

/// A panic must not cross into C++.
fn attempt<T>(reason: &mut Reason, work: impl FnOnce() -> Result<T>) -> Option<T> {
    let message = match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(result)) => return Some(result),
        Ok(Err(error)) => error.to_string(),
        Err(_) => "the library failed".to_owned(),
    };
    let size = message.floor_char_boundary(reason.len() - 1);
    reason[..size].copy_from_slice(&message.as_bytes()[..size]);
    reason[size] = 0;
    None
}

pub struct Truncating {
    whole: Tokenizer,
    longest: usize,
    keeps: TruncationDirection,
}

impl Truncating {
    fn open(definition: &str, longest: usize, is_pair: bool) -> Result<Self> {
        let mut whole = Tokenizer::from_bytes(definition)?;
        let special = whole.get_post_processor().map_or(0, |one| one.added_tokens(is_pair));
        if longest < special + 2 {
            return Err(format!("a length of {longest} leaves no room beside its {special} special tokens").into());
        }
        let keeps = whole.get_truncation().map(|given| given.direction).unwrap_or_default();
        whole.with_padding(None).with_truncation(Some(TruncationParams {
            max_length: longest,
            direction: keeps,
            ..Default::default()
        }))?;
        Ok(Self { whole, longest, keeps })
    }

    /// The library tokenizes all of a text before it truncates, in some hundred times its memory. So it is given only
    /// a part, which has twice the tokens that can be kept.
    fn enough_of<'a>(&self, text: &'a str) -> Result<&'a str> {
        let mut size = 64 * self.longest;
        while size < text.len() {
            let part = match self.keeps {
                TruncationDirection::Right => &text[..text.floor_char_boundary(size)],
                TruncationDirection::Left => &text[text.ceil_char_boundary(text.len() - size)..],
            };
            let kept = self.whole.encode_fast(part, false)?;
            if kept.len() + kept.get_overflowing().iter().map(Encoding::len).sum::<usize>() >= 2 * self.longest {
                return Ok(part);
            }
            size *= 2;
        }
        Ok(text)
    }

    fn encode(&self, first: &str, second: Option<&str>) -> Result<Encoding> {
        let first = self.enough_of(first)?;
        match second {
            Some(second) => self.whole.encode_fast((first, self.enough_of(second)?), true),
            None => self.whole.encode_fast(first, true),
        }
    }
}

/// Takes the contents of a tokenizer.json. Gives null on failure.
///
/// # Safety
/// `definition` must be readable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bivy_tokenizer_open(
    definition: Text,
    longest: usize,
    is_pair: bool,
    reason: &mut Reason,
) -> Option<Box<Truncating>> {
    attempt(reason, || {
        Truncating::open(&unsafe { definition.read() }, longest, is_pair).map(Box::new)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn bivy_tokenizer_close(_tokenizer: Option<Box<Truncating>>) {}

/// Writes each token's id, and for a pair each id and then its type. Gives the number of tokens, or -1 on failure.
///
/// # Safety
/// The texts must be readable, and `out` must have room for the longest result.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bivy_tokenizer_encode(
    tokenizer: &Truncating,
    first: Text,
    second: Option<&Text>,
    out: *mut u32,
    reason: &mut Reason,
) -> isize {
    let width = if second.is_some() { 2 } else { 1 };
    let out = unsafe { std::slice::from_raw_parts_mut(out, width * tokenizer.longest) };
    let count = attempt(reason, || {
        let second = second.map(|text| unsafe { text.read() });
        let tokens = tokenizer.encode(&unsafe { first.read() }, second.as_deref())?;
        for (i, (id, kind)) in tokens.get_ids().iter().zip(tokens.get_type_ids()).enumerate() {
            out[i * width..][..width].copy_from_slice(&[*id, *kind][..width]);
        }
        Ok(tokens.len())
    });
    count.map_or(-1, usize::cast_signed)
}
