; The functions that LLVM's back ends call where a processor lacks an
; instruction. With them CPU code needs no library of the process that loads it.
; They are added after optimisation, which would turn them into calls of
; themselves.

define hidden ptr @memset(ptr %to, i32 %value, i64 %count) nounwind {
entry:
  %byte = trunc i32 %value to i8
  %lane = insertelement <64 x i8> poison, i8 %byte, i32 0
  %line = shufflevector <64 x i8> %lane, <64 x i8> poison, <64 x i32> zeroinitializer
  %whole = and i64 %count, -64
  br label %lines
lines:
  %i = phi i64 [0, %entry], [%nextLine, %storeLine]
  %hasLine = icmp ult i64 %i, %whole
  br i1 %hasLine, label %storeLine, label %bytes
storeLine:
  %lineAt = getelementptr i8, ptr %to, i64 %i
  store <64 x i8> %line, ptr %lineAt, align 1
  %nextLine = add i64 %i, 64
  br label %lines
bytes:
  %j = phi i64 [%whole, %lines], [%nextByte, %storeByte]
  %hasByte = icmp ult i64 %j, %count
  br i1 %hasByte, label %storeByte, label %done
storeByte:
  %byteAt = getelementptr i8, ptr %to, i64 %j
  store i8 %byte, ptr %byteAt
  %nextByte = add i64 %j, 1
  br label %bytes
done:
  ret ptr %to
}

define hidden ptr @memcpy(ptr %to, ptr %from, i64 %count) nounwind {
entry:
  %whole = and i64 %count, -64
  br label %lines
lines:
  %i = phi i64 [0, %entry], [%nextLine, %copyLine]
  %hasLine = icmp ult i64 %i, %whole
  br i1 %hasLine, label %copyLine, label %bytes
copyLine:
  %lineFrom = getelementptr i8, ptr %from, i64 %i
  %lineTo = getelementptr i8, ptr %to, i64 %i
  %line = load <64 x i8>, ptr %lineFrom, align 1
  store <64 x i8> %line, ptr %lineTo, align 1
  %nextLine = add i64 %i, 64
  br label %lines
bytes:
  %j = phi i64 [%whole, %lines], [%nextByte, %copyByte]
  %hasByte = icmp ult i64 %j, %count
  br i1 %hasByte, label %copyByte, label %done
copyByte:
  %byteFrom = getelementptr i8, ptr %from, i64 %j
  %byteTo = getelementptr i8, ptr %to, i64 %j
  %byte = load i8, ptr %byteFrom
  store i8 %byte, ptr %byteTo
  %nextByte = add i64 %j, 1
  br label %bytes
done:
  ret ptr %to
}

; `memcpy` above goes forwards, which is safe for a target below its source.
define hidden ptr @memmove(ptr %to, ptr %from, i64 %count) nounwind {
entry:
  %isBelow = icmp ule ptr %to, %from
  br i1 %isBelow, label %forwards, label %backwards
forwards:
  %same = tail call ptr @memcpy(ptr %to, ptr %from, i64 %count) nobuiltin
  ret ptr %same
backwards:
  %left = phi i64 [%count, %entry], [%i, %copyByte]
  %hasByte = icmp ne i64 %left, 0
  br i1 %hasByte, label %copyByte, label %done
copyByte:
  %i = sub i64 %left, 1
  %byteFrom = getelementptr i8, ptr %from, i64 %i
  %byteTo = getelementptr i8, ptr %to, i64 %i
  %byte = load i8, ptr %byteFrom
  store i8 %byte, ptr %byteTo
  br label %backwards
done:
  ret ptr %to
}

; For x86 without F16C.
define hidden float @__extendhfsf2(half %x) nounwind {
  %short = bitcast half %x to i16
  %bits = zext i16 %short to i32
  %magnitude = and i32 %bits, u0x7FFF
  %moved = shl i32 %magnitude, 13
  %normal = add i32 %moved, u0x38000000 ; The biases differ by 112.
  %special = or i32 %moved, u0x7F800000
  %steps = sitofp i32 %magnitude to float
  %small = fmul float %steps, 0x3E70000000000000 ; 2^-24
  %subnormal = bitcast float %small to i32
  %isSubnormal = icmp ult i32 %magnitude, u0x0400
  %isFinite = icmp ult i32 %magnitude, u0x7C00
  %finite = select i1 %isSubnormal, i32 %subnormal, i32 %normal
  %unsigned = select i1 %isFinite, i32 %finite, i32 %special
  %shortSign = and i32 %bits, u0x8000
  %sign = shl i32 %shortSign, 16
  %signed = or i32 %unsigned, %sign
  %result = bitcast i32 %signed to float
  ret float %result
}

; Rounds to the nearest even.
define hidden half @__truncsfhf2(float %x) nounwind {
  %bits = bitcast float %x to i32
  %magnitude = and i32 %bits, u0x7FFFFFFF
  %kept = lshr i32 %magnitude, 13
  %odd = and i32 %kept, 1
  %rebiased = sub i32 %magnitude, u0x38000000
  %belowHalf = add i32 %rebiased, u0x0FFF
  %rounded = add i32 %belowHalf, %odd
  %normal = lshr i32 %rounded, 13
  ; The floats above 0.5 are as far apart as the subnormals of f16.
  %absolute = bitcast i32 %magnitude to float
  %sum = fadd float %absolute, 0.5
  %sumBits = bitcast float %sum to i32
  %subnormal = sub i32 %sumBits, u0x3F000000
  %isSubnormal = icmp ult i32 %magnitude, u0x38800000 ; 2^-14
  %isInRange = icmp ult i32 %magnitude, u0x47800000 ; 2^16
  %isNaN = icmp ugt i32 %magnitude, u0x7F800000
  %finite = select i1 %isSubnormal, i32 %subnormal, i32 %normal
  %special = select i1 %isNaN, i32 u0x7E00, i32 u0x7C00
  %unsigned = select i1 %isInRange, i32 %finite, i32 %special
  %high = lshr i32 %bits, 16
  %sign = and i32 %high, u0x8000
  %signed = or i32 %unsigned, %sign
  %short = trunc i32 %signed to i16
  %result = bitcast i16 %short to half
  ret half %result
}

; For x86 without SSE4.1. From 2^23 on, every float is whole.
define hidden float @floorf(float %x) nounwind {
  %bits = bitcast float %x to i32
  %integer = fptosi float %x to i32
  %truncated = sitofp i32 %integer to float
  %isAbove = fcmp ogt float %truncated, %x
  %lower = fsub float %truncated, 1.0
  %floor = select i1 %isAbove, float %lower, float %truncated
  %floorBits = bitcast float %floor to i32
  %sign = and i32 %bits, u0x80000000
  %signed = or i32 %floorBits, %sign
  %magnitude = and i32 %bits, u0x7FFFFFFF
  %hasFraction = icmp ult i32 %magnitude, u0x4B000000
  %resultBits = select i1 %hasFraction, i32 %signed, i32 %bits
  %result = bitcast i32 %resultBits to float
  ret float %result
}

define hidden float @ceilf(float %x) nounwind {
  %negated = fneg float %x
  %floor = call float @floorf(float %negated) nobuiltin
  %result = fneg float %floor
  ret float %result
}
