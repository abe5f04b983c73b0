# Train without the regularisers that an experiment brings.
{}
