    if (!(patch.meets & $excluded)) {
$before
        #pragma unroll $unroll
        for (; x < patch.x1; x++, at += stride) {
$body
        }
    }
