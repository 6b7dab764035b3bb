//! Guesses what a misspelt word was meant to be.

/// The known word closest to `word`, if one is close enough to be a typo. Case, `_` and `-` do not count.
pub fn did_you_mean<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = simplified(word);
    let length = word.chars().count();
    let allowed = (length / 3).clamp(1, 4);
    known
        .into_iter()
        .filter_map(|candidate| {
            let simple = simplified(candidate);
            // Comparing lengths first keeps a huge word cheap.
            (simple.chars().count().abs_diff(length) <= allowed)
                .then(|| (strsim::osa_distance(&word, &simple), candidate))
        })
        .filter(|&(distance, _)| distance <= allowed && distance < length)
        .min_by_key(|&(distance, _)| distance)
        .map(|(_, candidate)| candidate)
}

fn simplified(word: &str) -> String {
    word.replace(['_', '-'], "").to_lowercase()
}

/// "did you mean `x`?", or else the fallback.
pub(crate) fn guess_or<'a>(word: &str, known: impl IntoIterator<Item = &'a str>, fallback: &str) -> String {
    did_you_mean(word, known).map_or_else(|| fallback.into(), |guess| format!("did you mean `{guess}`?"))
}
