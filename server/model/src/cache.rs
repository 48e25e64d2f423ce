//! A set-associative cache of lines with four sectors, which evicts the line that was used longest ago.

use crate::LINE_BYTES;

const WAYS: usize = 8;

/// A line's number plus one, above a bit for each sector that is dirty and one for each that is valid.
type Entry = u64;

pub struct Cache {
    /// The latest first.
    sets: Vec<[Entry; WAYS]>,
}

impl Cache {
    /// With no bytes, everything misses.
    pub fn new(bytes: u32) -> Cache {
        Cache { sets: vec![[0; WAYS]; bytes as usize / LINE_BYTES as usize / WAYS] }
    }

    /// Returns those of `sectors` that had to be fetched.
    pub fn read(&mut self, line: u64, sectors: u8) -> u8 {
        self.touch(line, sectors)
    }

    /// Returns those of `sectors` that were clean, and will now have to be written back.
    pub fn write(&mut self, line: u64, sectors: u8) -> u8 {
        self.touch(line, sectors << 4 | sectors) >> 4
    }

    pub fn clear(&mut self) {
        self.sets.fill([0; WAYS]);
    }

    pub fn forget(&mut self, line: u64) {
        if let Some((set, Some(way))) = self.find(line) {
            set.copy_within(way + 1.., way);
            set[WAYS - 1] = 0;
        }
    }

    /// Sets some of a line's bits, and returns those that were clear.
    fn touch(&mut self, line: u64, bits: u8) -> u8 {
        let Some((set, way)) = self.find(line) else { return bits };
        let old = way.map_or((line + 1) << 8, |way| set[way]);
        let last = way.unwrap_or(WAYS - 1);
        let before = *set;
        (1..WAYS).for_each(|way| set[way] = if way <= last { before[way - 1] } else { before[way] });
        set[0] = old | u64::from(bits);
        bits & !old as u8
    }

    fn find(&mut self, line: u64) -> Option<(&mut [Entry; WAYS], Option<usize>)> {
        // Cards hash addresses. Like theirs, this fills the sets evenly with consecutive lines, and scatters strides.
        let count = self.sets.len() as u32;
        // One multiplication would not do: some strides resonate with it, and fall on a fifth of the sets.
        let turn = (line as u32).checked_div(count)?.wrapping_mul(0x9e37_79b9);
        let turn = (turn ^ turn >> 15).wrapping_mul(0x85eb_ca6b);
        let set = (line as u32 % count + ((u64::from(turn) * u64::from(count)) >> 32) as u32) as usize;
        let set = &mut self.sets[set.checked_sub(count as usize).unwrap_or(set)];
        let way = set.iter().position(|entry| entry >> 8 == line + 1);
        Some((set, way))
    }
}

#[test]
fn what_fits_hits_and_what_does_not_is_evicted() {
    let misses_on_second_pass = |lines: u64, stride: u64| {
        let mut cache = Cache::new(48 << 10);
        let mut pass = || (0..lines).filter(|line| cache.read(4800 + line * stride, 0b1111) != 0).count();
        assert_eq!(pass(), lines as usize);
        pass()
    };
    assert_eq!(misses_on_second_pass(384, 1), 0);
    assert_eq!(misses_on_second_pass(64, 96), 0);
    assert_eq!(misses_on_second_pass(768, 1), 768);
}

#[test]
fn no_power_of_two_crowds_a_few_sets() {
    for (kilobytes, stride) in [512, 640, 768, 1280, 1536].into_iter().flat_map(|kb| (0..12).map(move |n| (kb, 1 << n)))
    {
        let (mut cache, lines) = (Cache::new(kilobytes << 10), u64::from(kilobytes) * 3);
        let mut pass = || (0..lines).filter(|line| cache.read(line * stride, 1) != 0).count() as u64;
        pass();
        assert!(pass() < lines / 4, "{kilobytes} KB, at a stride of {stride} lines");
    }
}

#[test]
fn a_sector_is_fetched_once_and_written_back_once() {
    let mut cache = Cache::new(16 << 10);
    assert_eq!([cache.read(7, 0b0011), cache.read(7, 0b0110)], [0b0011, 0b0100]);
    assert_eq!([cache.write(7, 0b1001), cache.write(7, 0b0011), cache.read(7, 0b1111)], [0b1001, 0b0010, 0]);
    cache.forget(7);
    assert_eq!(cache.read(7, 0b0001), 0b0001);
}
