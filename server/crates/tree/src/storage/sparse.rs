//! Values that only some of a page's slots have.

/// The values lie in slot order with no gaps, so a slot without one costs a single bit.
#[derive(Clone)]
pub struct Sparse<T> {
    present: u64,
    values: Vec<T>,
}

impl<T> Sparse<T> {
    pub const SLOTS: usize = u64::BITS as usize;
    pub const EMPTY: Self = Self { present: 0, values: Vec::new() };

    #[inline]
    pub fn get(&self, slot: usize) -> Option<&T> {
        self.has(slot).then(|| &self.values[self.position(slot)])
    }

    #[inline]
    pub fn get_or_insert(&mut self, slot: usize, value: impl FnOnce() -> T) -> &mut T {
        let position = self.position(slot);
        if !self.has(slot) {
            self.present |= 1 << slot;
            self.values.insert(position, value());
        }
        &mut self.values[position]
    }

    #[inline]
    pub fn remove(&mut self, slot: usize) {
        if self.has(slot) {
            self.present &= !(1 << slot);
            self.values.remove(self.position(slot));
        }
    }

    #[inline]
    fn has(&self, slot: usize) -> bool {
        self.present & (1 << slot) != 0
    }

    #[inline]
    fn position(&self, slot: usize) -> usize {
        (self.present & ((1 << slot) - 1)).count_ones() as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_behaves_as_an_array_of_options() {
        const SLOTS: usize = Sparse::<u32>::SLOTS;
        let mut random = fastrand::Rng::with_seed(1);
        let (mut sparse, mut model) = (Sparse::EMPTY, [None; SLOTS]);
        for step in 0..2000 {
            let slot = random.usize(..SLOTS);
            // The share of removals rises, so that it fills and then empties.
            if random.u32(..1000) + 500 < step {
                sparse.remove(slot);
                model[slot] = None;
            } else {
                assert_eq!(sparse.get_or_insert(slot, || step), model[slot].get_or_insert(step));
            }
            assert_eq!(std::array::from_fn(|slot| sparse.get(slot).copied()), model);
        }
    }
}
