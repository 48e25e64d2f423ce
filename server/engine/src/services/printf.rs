//! Device printf. As in CUDA, this only takes the format apart, and the host's C library converts each number.

#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_int, c_longlong};

use simgpu_abi::{FaultKind, Thread};

/// The longest format, string argument, width and precision.
const MAX_FIELD_BYTES: usize = 1 << 16;
/// A call stops converting once it has written this much.
const MAX_CALL_BYTES: usize = 1 << 20;

/// Reads up to a NUL or `most` bytes, and no further, since the next byte may be out of bounds.
pub fn read_string(address: u64, most: usize, thread: &dyn Thread) -> Result<Vec<u8>, FaultKind> {
    let mut text = Vec::new();
    while text.len() < most {
        let mut byte = [0];
        thread.read(address.wrapping_add(text.len() as u64), &mut byte)?;
        if byte == [0] {
            break;
        }
        text.extend(byte);
    }
    Ok(text)
}

/// The arguments, which lie one after another, each aligned to its size.
struct Arguments<'a> {
    next: u64,
    count: i64,
    thread: &'a dyn Thread,
}

impl Arguments<'_> {
    fn take(&mut self, size: usize) -> Result<u64, FaultKind> {
        let address = self.next.wrapping_add(self.next.wrapping_neg() % size as u64);
        let mut bytes = [0; 8];
        self.thread.read(address, &mut bytes[..size])?;
        self.next = address.wrapping_add(size as u64);
        self.count += 1;
        Ok(u64::from_le_bytes(bytes))
    }
}

/// The text, and how many arguments it took.
pub fn format(format: u64, arguments: u64, thread: &dyn Thread) -> Result<(Vec<u8>, i64), FaultKind> {
    let format = read_string(format, MAX_FIELD_BYTES, thread)?;
    let mut arguments = Arguments { next: arguments, count: 0, thread };
    let mut text = Vec::new();
    let mut rest = &format[..];
    while !rest.is_empty() && text.len() < MAX_CALL_BYTES {
        text.extend(take_while(&mut rest, |byte| byte != b'%'));
        let start = rest;
        if rest.split_off_first().is_some() {
            match convert(&mut rest, &mut arguments)? {
                Some(converted) => text.extend(converted),
                None => text.extend(&start[..start.len() - rest.len()]),
            }
        }
    }
    Ok((text, arguments.count))
}

fn take_while<'a>(rest: &mut &'a [u8], test: impl Fn(u8) -> bool) -> &'a [u8] {
    let taken;
    (taken, *rest) = rest.split_at(rest.iter().take_while(|&&byte| test(byte)).count());
    taken
}

/// A width or a precision: digits, or `*` for the next argument.
fn number(rest: &mut &[u8], arguments: &mut Arguments) -> Result<c_int, FaultKind> {
    let most = MAX_FIELD_BYTES as c_int;
    if let Some(after) = rest.strip_prefix(b"*") {
        *rest = after;
        return Ok((arguments.take(4)? as c_int).clamp(-most, most));
    }
    let digits = take_while(rest, |byte| byte.is_ascii_digit());
    Ok(digits.iter().fold(0, |value, digit| (value * 10 + c_int::from(digit - b'0')).min(most)))
}

/// Converts what follows a `%`. `None` means that it is no conversion, and is printed as it stands.
fn convert(rest: &mut &[u8], arguments: &mut Arguments) -> Result<Option<Vec<u8>>, FaultKind> {
    let flags = take_while(rest, |byte| b"-+ #0".contains(&byte));
    let width = number(rest, arguments)?;
    // To C, a negative precision is none.
    let mut precision = -1;
    if let Some(after) = rest.strip_prefix(b".") {
        *rest = after;
        precision = number(rest, arguments)?;
    }
    let bits = match take_while(rest, |byte| b"hlLjzt".contains(&byte)) {
        b"hh" => 8,
        b"h" => 16,
        b"" => 32,
        _ => 64,
    };
    let Some(&conversion) = rest.split_off_first() else { return Ok(None) };

    let (size, unused) = (if bits == 64 { 8 } else { 4 }, 64 - bits);
    let value = match conversion {
        b'%' => return Ok(Some(b"%".to_vec())),
        b'd' | b'i' => Value::Integer((arguments.take(size)? as i64) << unused >> unused),
        b'u' | b'o' | b'x' | b'X' => Value::Integer((arguments.take(size)? << unused >> unused) as i64),
        b'f' | b'F' | b'e' | b'E' | b'g' | b'G' | b'a' | b'A' => Value::Float(f64::from_bits(arguments.take(8)?)),
        b'c' => Value::Character(arguments.take(4)? as c_int),
        b'p' => Value::Pointer(arguments.take(8)? as usize),
        b's' => Value::Text(match arguments.take(8)? {
            0 => c"(null)".to_owned(),
            address => {
                let text = read_string(address, precision.try_into().unwrap_or(MAX_FIELD_BYTES), arguments.thread)?;
                CString::new(text).unwrap_or_default()
            }
        }),
        _ => return Ok(None),
    };
    let length: &[u8] = if matches!(value, Value::Integer(_)) { b"ll" } else { b"" };
    let specification = [b"%", flags, b"*.*", length, &[conversion, 0]].concat();
    // SAFETY: the specification ends in a NUL, and has one conversion, which was chosen together with the value's type.
    Ok(Some(unsafe { print(specification.as_ptr().cast(), width, precision, &value) }))
}

enum Value {
    Integer(c_longlong),
    Float(f64),
    Character(c_int),
    Pointer(usize),
    Text(CString),
}

/// # Safety
///
/// `specification` is a C format that takes a width, a precision and `value`, and nothing else.
unsafe fn print(specification: *const c_char, width: c_int, precision: c_int, value: &Value) -> Vec<u8> {
    let mut text = vec![0; 64];
    loop {
        let (to, room) = (text.as_mut_ptr().cast(), text.len());
        // SAFETY: snprintf writes at most `room` bytes, and the caller vouches for the arguments.
        let length = unsafe {
            match value {
                Value::Integer(value) => libc::snprintf(to, room, specification, width, precision, *value),
                Value::Float(value) => libc::snprintf(to, room, specification, width, precision, *value),
                Value::Character(value) => libc::snprintf(to, room, specification, width, precision, *value),
                Value::Pointer(value) => libc::snprintf(to, room, specification, width, precision, *value),
                Value::Text(value) => libc::snprintf(to, room, specification, width, precision, value.as_ptr()),
            }
        };
        let length = usize::try_from(length).unwrap_or(0);
        if length < room {
            text.truncate(length);
            return text;
        }
        text.resize(length + 1, 0);
    }
}

#[cfg(test)]
mod tests {
    use simgpu_abi::Dim3;

    use super::*;

    /// A thread whose memory is these bytes, from address zero.
    struct Flat(Vec<u8>);

    impl Thread for Flat {
        fn block(&self) -> Dim3 {
            [0; 3]
        }

        fn thread(&self) -> Dim3 {
            [0; 3]
        }

        fn read(&self, address: u64, into: &mut [u8]) -> Result<(), FaultKind> {
            into.copy_from_slice(self.0.get(address as usize..address as usize + into.len()).ok_or(FaultKind::Trap)?);
            Ok(())
        }
    }

    /// The format lies at 8, after the string "text" at 1, and the arguments at 128.
    fn printf(text: &str, arguments: &[&[u8]]) -> Result<(String, i64), FaultKind> {
        let mut memory = [b"\0text\0\0\0", text.as_bytes()].concat();
        memory.resize(128, 0);
        for argument in arguments {
            memory.resize(memory.len().next_multiple_of(argument.len()), 0);
            memory.extend(*argument);
        }
        format(8, 128, &Flat(memory)).map(|(text, count)| (String::from_utf8(text).unwrap(), count))
    }

    #[test]
    fn formats_as_c_does() {
        let (int, long, double) = (i32::to_le_bytes, i64::to_le_bytes, f64::to_le_bytes);
        let cases: [(&str, &[&[u8]], &str); 6] = [
            ("%d %f %lld %s", &[&int(1), &double(2.5), &long(1 << 40), &long(1)], "1 2.500000 1099511627776 text"),
            ("%u %hhd %hx %#06x", &[&int(-1), &int(255), &int(-1), &int(42)], "4294967295 -1 ffff 0x002a"),
            ("[%*d|%-6.2s|%+.*e]", &[&int(-4), &int(7), &long(1), &int(1), &double(150.)], "[7   |te    |+1.5e+02]"),
            ("%c%c %p %s", &[&int(111), &int(107), &long(4096), &long(0)], "ok 0x1000 (null)"),
            ("%70zu", &[&long(5)], &format!("{:70}", 5)),
            ("100%% %n %y %", &[], "100% %n %y %"),
        ];
        for (text, arguments, expected) in cases {
            assert_eq!(printf(text, arguments), Ok((expected.to_owned(), arguments.len() as i64)));
        }
    }

    #[test]
    fn a_bad_string_faults_and_a_huge_width_is_cut() {
        assert_eq!(printf("%s", &[&1000_u64.to_le_bytes()]), Err(FaultKind::Trap));
        assert_eq!(printf("%99999999999d", &[&[0; 4]]).unwrap().0.len(), MAX_FIELD_BYTES);
        assert_eq!(printf(&"%99999d".repeat(17), &[&[0; 4][..]; 17]).unwrap().0.len(), MAX_CALL_BYTES);
    }
}
