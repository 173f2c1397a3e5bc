//! Matrix products of any rank, and Einstein summation.

use latite_ir::{Builder, Dim, Error, Result, Value};

use super::{index, reduce, widen};

/// NumPy's `matmul`: a vector is a row on the left and a column on the right, and its axis leaves the result.
pub fn matmul(b: &mut Builder, left: Value, right: Value) -> Result<Value> {
    let (row, column) = (b.rank(left) == 1, b.rank(right) == 1);
    let left = if row { b.unsqueeze(left, 0)? } else { left };
    let right = if column { b.unsqueeze(right, 1)? } else { right };
    let product = b.matmul(left, right)?;
    let rank = b.rank(product);
    let added: Vec<usize> =
        [(row, rank - 2), (column, rank - 1)].iter().filter(|added| added.0).map(|added| added.1).collect();
    b.squeeze(product, &added)
}

/// Names an axis. Those that `...` stands for are counted from its end, and sort before the letters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    Batch(std::cmp::Reverse<usize>),
    Letter(char),
}

struct Labelled {
    value: Value,
    labels: Vec<Label>,
}

/// Contracts the operands from left to right, each pair by one batched matmul.
pub fn einsum(b: &mut Builder, equation: &str, operands: &[Value]) -> Result<Value> {
    let ranks: Vec<usize> = operands.iter().map(|&x| b.rank(x)).collect();
    let invalid = || Error::operands("einsum", format!("`{equation}` does not fit operands of ranks {ranks:?}"));
    let (inputs, output) = parse(equation, &ranks).ok_or_else(invalid)?;
    let mut pending = Vec::new();
    for (&value, labels) in operands.iter().zip(inputs).rev() {
        // With three operands there is a result between two products, which must not be rounded.
        let value = if operands.len() > 2 { widen(b, value)? } else { value };
        pending.push(Labelled { value, labels }.without_repeats(b)?);
    }
    let mut result = pending.pop().ok_or_else(invalid)?;
    while let Some(next) = pending.pop() {
        let needed: Vec<Label> = pending.iter().flat_map(|later| &later.labels).chain(&output).copied().collect();
        result = contract(b, result, next, &needed)?;
    }
    let result = result.summed_except(b, &output)?.arranged(b, &output)?;
    b.cast(result, b.dtype(operands[0]))
}

fn parse(equation: &str, ranks: &[usize]) -> Option<(Vec<Vec<Label>>, Vec<Label>)> {
    let equation = equation.replace(' ', "");
    let (terms, result) = equation.split_once("->").map_or((&*equation, None), |(terms, result)| (terms, Some(result)));
    let labels = |term: &str, batch_rank: usize| -> Option<Vec<Label>> {
        let (front, back, batch_rank) = term.split_once("...").map_or((term, "", 0), |(a, b)| (a, b, batch_rank));
        let letter = |letter: char| letter.is_ascii_alphabetic().then_some(Label::Letter(letter));
        let batch = (0..batch_rank).rev().map(|from_end| Some(Label::Batch(std::cmp::Reverse(from_end))));
        front.chars().map(letter).chain(batch).chain(back.chars().map(letter)).collect()
    };
    let terms: Vec<&str> = terms.split(',').collect();
    let fitted = |(term, &rank): (&&str, &usize)| {
        labels(term, rank.checked_sub(labels(term, 0)?.len())?).filter(|labels| labels.len() == rank)
    };
    let inputs: Vec<Vec<Label>> = terms.iter().zip(ranks).map(fitted).collect::<Option<_>>()?;
    let all = inputs.concat();
    let uses = |labels: &[Label], label: &Label| labels.iter().filter(|other| *other == label).count();
    let mut implicit: Vec<Label> =
        all.iter().filter(|label| matches!(label, Label::Batch(_)) || uses(&all, label) == 1).copied().collect();
    implicit.sort();
    implicit.dedup();
    let batch_rank = implicit.iter().filter(|label| matches!(label, Label::Batch(_))).count();
    let output = result.map_or(Some(implicit), |result| labels(result, batch_rank))?;
    let sound =
        terms.len() == ranks.len() && output.iter().all(|label| all.contains(label) && uses(&output, label) == 1);
    sound.then_some((inputs, output))
}

impl Labelled {
    fn axis(&self, label: Label) -> Option<usize> {
        self.labels.iter().position(|&other| other == label)
    }

    fn extents(&self, b: &Builder, labels: &[Label]) -> Vec<Dim> {
        labels.iter().filter_map(|&label| Some(b.shape(self.value)[self.axis(label)?].clone())).collect()
    }

    /// Takes the diagonal wherever a label is used twice.
    fn without_repeats(mut self, b: &mut Builder) -> Result<Self> {
        let repeat = |this: &Self| {
            (0..this.labels.len()).find_map(|at| Some((this.axis(this.labels[at]).filter(|&first| first < at)?, at)))
        };
        while let Some((first, second)) = repeat(&self) {
            self.value = index::diagonal(b, self.value, first, second)?;
            let label = self.labels.remove(second);
            self.labels.remove(first);
            self.labels.push(label);
        }
        Ok(self)
    }

    fn summed_except(mut self, b: &mut Builder, kept: &[Label]) -> Result<Self> {
        let axes: Vec<usize> = (0..self.labels.len()).filter(|&axis| !kept.contains(&self.labels[axis])).collect();
        let sum = reduce::sum(b, self.value, &axes)?;
        self.value = b.squeeze(sum, &axes)?;
        self.labels.retain(|label| kept.contains(label));
        Ok(self)
    }

    fn arranged(&self, b: &mut Builder, labels: &[Label]) -> Result<Value> {
        let order: Vec<usize> = labels.iter().filter_map(|&label| self.axis(label)).collect();
        b.permute(self.value, &order)
    }

    /// The batch axes, then one axis for all of `rows` and one for all of `columns`.
    fn as_matrices(&self, b: &mut Builder, batch: &[Label], rows: &[Label], columns: &[Label]) -> Result<Value> {
        let arranged = self.arranged(b, &[batch, rows, columns].concat())?;
        let mut shape = self.extents(b, batch);
        shape.extend([rows, columns].map(|labels| self.extents(b, labels).iter().product::<Dim>()));
        b.reshape(arranged, &shape)
    }
}

fn contract(b: &mut Builder, left: Labelled, right: Labelled, needed: &[Label]) -> Result<Labelled> {
    // An axis of extent 1 broadcasts, so the other operand can be summed along it alone.
    let joined = |label: &&Label| {
        let extents = [left.extents(b, &[**label]), right.extents(b, &[**label])].concat();
        extents.len() == 2 && !extents.iter().any(|extent| extent.is(1))
    };
    let kept: Vec<Label> = left.labels.iter().filter(joined).chain(needed).copied().collect();
    let (left, right) = (left.summed_except(b, &kept)?, right.summed_except(b, &kept)?);
    let (shared, rows): (Vec<Label>, Vec<Label>) = left.labels.iter().partition(|label| right.labels.contains(label));
    let (batch, inner): (Vec<Label>, Vec<Label>) = shared.iter().partition(|label| needed.contains(label));
    let columns: Vec<Label> = right.labels.iter().filter(|label| !shared.contains(label)).copied().collect();
    let matrices = (left.as_matrices(b, &batch, &rows, &inner)?, right.as_matrices(b, &batch, &inner, &columns)?);
    let product = if inner.is_empty() { b.times(matrices.0, matrices.1)? } else { b.matmul(matrices.0, matrices.1)? };
    let shape = [b.shape(product)[..batch.len()].to_vec(), left.extents(b, &rows), right.extents(b, &columns)].concat();
    Ok(Labelled { value: b.reshape(product, &shape)?, labels: [batch, rows, columns].concat() })
}
