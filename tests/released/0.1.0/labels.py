def outputs(buffers):
    x = buffers["key"] ^ buffers["message"]
    y = x * (2 * x + 1) + 0x63
    y = y << 3 | y >> 5
    return y * (2 * y + 1)


def first(buffers):
    return outputs(buffers)[:, 0]
