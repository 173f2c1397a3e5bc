//! Lets textures whose lifetimes do not meet take turns in one image.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;

use latite_schema::Slice;

/// How many of the latest images of its slice a texture tries, so that time does not grow with the square.
const MOST_TRIED: usize = 64;

/// The first and last level of each texture in an image.
type Turns = BTreeMap<usize, usize>;

pub struct Wanted {
    pub slice: Slice,
    pub bytes: i64,
    pub levels: RangeInclusive<usize>,
}

/// Each texture, the largest first, with the earlier one whose image it shares: the smallest that is free.
pub fn share(textures: &[Wanted]) -> Vec<(usize, Option<usize>)> {
    let mut order: Vec<usize> = (0..textures.len()).collect();
    order.sort_by_key(|&index| Reverse(textures[index].bytes));
    let mut images: HashMap<Slice, Vec<(usize, Turns)>> = HashMap::new();
    let place = |index: usize| {
        let (first, last) = textures[index].levels.clone().into_inner();
        let images = images.entry(textures[index].slice).or_default();
        let is_free = |turns: &Turns| turns.range(..=last).next_back().is_none_or(|(_, &end)| end < first);
        match images.iter_mut().rev().take(MOST_TRIED).find(|(_, turns)| is_free(turns)) {
            Some((owner, turns)) => {
                turns.insert(first, last);
                (index, Some(*owner))
            }
            None => {
                images.push((index, Turns::from([(first, last)])));
                (index, None)
            }
        }
    };
    order.into_iter().map(place).collect()
}
