//! Small helpers that keep text and indexes within bounds.

/// The longest prefix of `text` that fits in `max` bytes and ends between characters.
pub(crate) fn clip(text: &str, max: usize) -> &str {
    let mut end = max.min(text.len());
    while !text.is_char_boundary(end) {
        end -= 1;
    }
    &text[..end]
}

/// The element at `index` of a table by dense id, which grows to hold it.
#[inline]
pub(crate) fn grown<T: Clone + Default>(table: &mut Vec<T>, index: usize) -> &mut T {
    if index == table.len() {
        table.push(T::default());
    } else if index > table.len() {
        grow(table, index + 1);
    }
    &mut table[index]
}

#[cold]
fn grow<T: Clone + Default>(table: &mut Vec<T>, len: usize) {
    table.resize(len, T::default());
}
