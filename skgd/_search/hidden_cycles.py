def with_cycles(model, stats, columns, effects):
    return model
