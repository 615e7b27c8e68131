    if ($test) {
$before
#pragma unroll 1
        for (; x < patch.x1; x++, at += stride) {
$body
        }
    }
