import torch

from facejury_build.detectors.mobile import Mobile


def test_slow_depthwise_convolutions_stay_in_float32_under_cpu_autocast(monkeypatch):
    conv2d, dtypes = torch.nn.functional.conv2d, {}

    def record_conv2d(x, weight, bias, stride, padding, dilation, groups):
        output = conv2d(x, weight, bias, stride, padding, dilation, groups)
        if groups > 1:
            dtypes[weight.shape[-1], stride[0]] = output.dtype
        return output

    monkeypatch.setattr(torch.nn.functional, "conv2d", record_conv2d)
    with torch.autocast("cpu", torch.bfloat16):
        Mobile(stages=3).eval()(torch.zeros(1, 32, 32, 3, dtype=torch.uint8))

    # Keyed by kernel size and stride.
    assert dtypes == {(3, 1): torch.bfloat16, (3, 2): torch.float32, (5, 1): torch.float32, (5, 2): torch.float32}
