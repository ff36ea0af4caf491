import click

from seqtool.commands import options
from seqtool.commands.table_command import table_command
from seqtool.transforms.expressions.eval import Eval


@table_command(Eval)
@click.argument("expression")
@options.switch("--explain", help="Say which kernels compute the expression.")
@options.layout
def command() -> None:
    """Compute columns from an EXPRESSION over sequences and plain columns.

    Separate statements with `;`. Write col("a name") for a name that is not an identifier.

    \b
    For each value:     + - * /, relu, leaky_relu, elu, gelu, gelu_tanh, silu,
                        softplus, sigmoid, log_sigmoid, tanh, exp, log, abs,
                        sqrt, identity, clip(x, min, max)
    For each sequence:  sum, mean, max, min, argmax, len, first, last, cumsum
    For each frame:     those with axis=-1; softmax, log_softmax,
                        entropy(logits), gather(frames, ids)
    Steps and fields:   x[0], x[-1], x[1:], words.start
    Conditions:         == != < <= > >=, in [...], is None, and, or, not

    \b
    Examples:
      seqtool eval 'ppl = exp(-mean(logprobs))' in.parquet --where 'ppl < 100' -o out.parquet
      seqtool eval 'history = items[:-1]; target = items[-1]' in.parquet -o out.parquet
      seqtool eval 'y = relu(a + b) * 0.5; z = y / weight' in.parquet -o out.parquet
    """
