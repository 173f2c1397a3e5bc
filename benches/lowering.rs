//! Times the lowering of a graph and of one ten times as long: `cargo bench --bench lowering`.

use std::fmt::Write;
use std::time::{Duration, Instant};

use latite::Options;
use latite::ir::Graph;

const SHORT: usize = 100;
const REPEATS: usize = 3;

/// A transformer block, spelled out so that the patterns have work to do. `@` is its number, and `#` the next.
const BLOCK: &str = "
    %square@ = pow %x@, 2.0; %sum@ = reduce %square@ combine=sum axes=[2]; %mean@ = div %sum@, 16.0
    %safe@ = add %mean@, 1e-5; %inverse@ = rsqrt %safe@; %normal@ = mul %x@, %inverse@
    %wq@ = mul %weight, @.25; %wk@ = mul %weight, @.5; %wv@ = mul %weight, @.75
    %q@ = matmul %normal@, %wq@; %k@ = matmul %normal@, %wk@; %v@ = matmul %normal@, %wv@
    %keys@ = permute %k@ order=[0, 2, 1]; %scores@ = matmul %q@, %keys@; %scaled@ = div %scores@, 4.0
    %hidden@ = logical_not %seen; %masked@ = select %hidden@, -inf, %scaled@; %p@ = softmax %masked@ log=false axis=2
    %mixed@ = matmul %p@, %v@; %middle@ = add %x@, %mixed@
    %gate@ = matmul %middle@, %wq@; %up@ = matmul %middle@, %wk@; %open@ = sigmoid %gate@; %gated@ = mul %open@, %up@
    %down@ = matmul %gated@, %wv@; %x# = add %middle@, %down@";

/// Ten elementwise ops and views, with no layer to cut the chain.
const CHAIN: &str = "
    %a@ = tanh %x@; %b@ = permute %a@ order=[0, 2, 1]; %c@ = mul %b@, 1.@; %d@ = abs %c@; %e@ = permute %d@ order=[0, 2, 1]
    %f@ = sub %e@, %x@; %g@ = max %f@, 0.0; %h@ = neg %g@; %i@ = sigmoid %h@; %x# = add %i@, %a@";

fn repeated(link: &str, count: usize) -> Graph {
    let weights = (0..256).map(|at| format!("{}.0", at % 7)).collect::<Vec<_>>().join(", ");
    let mut text = format!("graph(%x0: f32[1, n, 16], %seen: bool[n, n]) {{ %weight = const f32[16, 16] [{weights}]");
    for number in 0..count {
        writeln!(text, "{}", link.replace('@', &number.to_string()).replace('#', &(number + 1).to_string())).unwrap();
    }
    Graph::parse(&format!("{text} return %x{count} }}")).unwrap()
}

fn time(graph: &Graph) -> Duration {
    let once = |_| {
        let (graph, start) = (graph.clone(), Instant::now());
        latite::lower(graph, &Options::default()).unwrap().to_bytes().unwrap();
        start.elapsed()
    };
    (0..REPEATS).map(once).min().unwrap()
}

fn main() {
    for (name, link) in [("transformer", BLOCK), ("elementwise", CHAIN)] {
        let [short, long] = [SHORT, 10 * SHORT].map(|count| repeated(link, count));
        let (fast, slow) = (time(&short), time(&long));
        println!(
            "{name}: {} nodes in {fast:.2?}, {} nodes in {slow:.2?}: {:.1} times as long",
            short.nodes.len(),
            long.nodes.len(),
            slow.div_duration_f64(fast)
        );
    }
}
