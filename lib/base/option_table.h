/* Every key. Define OPTION(key, ...) before including this file; the rest of a row initializes an
 * option_info (option_info.h) from its second field on. The order is that of the manual. */
// clang-format off

#define TYPES "u8 s8 u16 s16 - - f32"
#define SIZE_LIMIT 65536

/* kind, how many values, lowest, highest, when unset, meaning, words for the values from 0 */
OPTION(modelType, KIND_INT, PER_NET, 0, 3, "from the file's extension", "Format of the model, checked against the file", "caffe tensorflow onnx tflite", .group = "Files")
OPTION(inputNetFile, KIND_PATH, PER_NET, 0, 0, "required", "The model; the .prototxt for Caffe")
OPTION(inputParamsFile, KIND_PATH, PER_NET, 0, 0, "required for Caffe", "The .caffemodel; unused for other formats")
OPTION(outputNetFile, KIND_PATH, PER_NET, 0, 0, "<model's name>.tidlc in the working directory", "The net to write: structure and weights")
OPTION(outputParamsFile, KIND_PATH, PER_NET, 0, 0, "not written", "Prefix of the I/O descriptor, which is written to <prefix>1.bin and <prefix>1.json")

OPTION(inWidth, KIND_INT, PER_INPUT, 1, SIZE_LIMIT, "the model's", "Input width", .group = "Size and extent")
OPTION(inHeight, KIND_INT, PER_INPUT, 1, SIZE_LIMIT, "the model's", "Input height")
OPTION(inNumChannels, KIND_INT, PER_INPUT, 1, SIZE_LIMIT, "the model's", "Input channels")
OPTION(numBatches, KIND_INT, PER_INPUT, 1, 1024, "the model's, or 1", "Frames that one inference takes")
OPTION(inDataNamesList, KIND_NAMES, PER_LIST, 0, 0, "the model's inputs", "Tensors where the imported part begins")
OPTION(outDataNamesList, KIND_NAMES, PER_LIST, 0, 0, "the model's outputs", "Tensors where the imported part ends")

OPTION(inDataNorm, KIND_INT, PER_INPUT, 0, 1, "0", "1 makes the net compute (x - inMean) * inScale itself", .group = "Preprocessing")
OPTION(inMean, KIND_REAL, PER_CHANNEL, -1e30, 1e30, "none", "Subtracted from each channel, in the order of inDataFormat")
OPTION(inScale, KIND_REAL, PER_CHANNEL, -1e30, 1e30, "none", "Multiplies each channel: one over the standard deviation")
OPTION(inQuantFactor, KIND_REAL, PER_INPUT, 1e-30, 1e30, "1", "Stored input = real input * this: 255 feeds 0..255 to a model trained on 0..1", .alias = "inTensorScale")
OPTION(inDataFormat, KIND_INT, PER_INPUT, 0, 1, "1", "Colour order that the model takes", "bgr rgb")
OPTION(inResizeType, KIND_INT, PER_INPUT, 0, 2, "0", "How an image is fitted: stretched; scaled with its aspect kept, then cropped; or scaled to fit inside, centred and padded", "stretch crop letterbox")
OPTION(resizeWidth, KIND_INT, PER_INPUT, 1, SIZE_LIMIT, "the input's", "Width before the centre crop")
OPTION(resizeHeight, KIND_INT, PER_INPUT, 1, SIZE_LIMIT, "the input's", "Height before the centre crop")
OPTION(inPadValue, KIND_INT, PER_INPUT, 0, 255, "114", "Pixel value around a letterboxed image")
OPTION(inYuvFormat, KIND_INT, PER_INPUT, -1, 0, "-1", "-1 is off. With 0 the input is NV12, and the net converts it", "nv12")
OPTION(inYuvMatrix, KIND_INT, PER_INPUT, 0, 3, "0", "Colours of NV12 and YUYV, in the net and in the camera path", "bt601 bt709 bt601-full bt709-full")
OPTION(foldPreBnConv2D, KIND_INT, PER_NET, 0, 2, "1", "0 keeps a normalization before a convolution as a layer; 1 and 2 fold it, with exact borders")
OPTION(foldBnInConv2D, KIND_INT, PER_NET, 0, 1, "1", "0 keeps a normalization after a convolution as a layer", "false true")

OPTION(addDataConvertToNet, KIND_INT, PER_NET, 0, 3, "implied by the keys below", "Bit 0 converts type and layout at the inputs, bit 1 at the outputs", .group = "Input and output buffers")
OPTION(inElementType, KIND_INT, PER_INPUT, 0, 6, "u8 for pixels, else the model's", "Type of the input buffer", TYPES)
OPTION(inLayout, KIND_INT, PER_INPUT, 0, 1, "the model's", "Layout of the input buffer and of raw files", "nchw nhwc")
OPTION(inZeroPoint, KIND_INT, PER_INPUT, -32768, 65535, "0", "Stored input that stands for 0")
OPTION(outElementType, KIND_INT, PER_OUTPUT, 0, 6, "the model's", "Type of the output buffer", TYPES)
OPTION(outElementSize, KIND_INT, PER_OUTPUT, 1, 2, "from outElementType", "Bytes of an integer output: u8 or s16")
OPTION(outLayout, KIND_INT, PER_OUTPUT, 0, 1, "the model's", "Layout of the output buffer", "nchw nhwc")
OPTION(outTensorScale, KIND_REAL, PER_OUTPUT, 1e-30, 1e30, "calibrated", "Stored output = real output * this + outZeroPoint")
OPTION(outZeroPoint, KIND_INT, PER_OUTPUT, -32768, 65535, "0, or calibrated with the scale", "Stored output that stands for 0")

OPTION(inData, KIND_PATH, PER_NET, 0, 0, "required to calibrate", "An image, a list, a folder of images, a .npy or a raw file", .group = "Calibration data")
OPTION(inFileFormat, KIND_INT, PER_NET, 0, 5, "from the file", "What inData is. random is for timing only; a line of a rawlist names a raw or .npy file for each input. Raw data has no border", "image raw list - random rawlist")
OPTION(rawDataInElementType, KIND_INT, PER_INPUT, 0, 6, "the input's", "Type stored in raw files", TYPES)
OPTION(numFrames, KIND_INT, PER_NET, -1, 1e9, "-1", "Frames to use; -1 is all")

OPTION(numParamBits, KIND_INT, PER_NET, 4, 32, "8, with 16 where 8 collapses", "Bits of a weight: 4 to 16, or 32 for a float net. Alone, it sets the activations too", .group = "Quantization")
OPTION(numFeatureBits, KIND_INT, PER_NET, 8, 32, "follows numParamBits", "Bits of an activation: 8 or 16; 32 only in a float net")
OPTION(quantizationStyle, KIND_INT, PER_NET, 0, 6, "the most accurate", "0 ranges from the model, 1 ranges that move at run time, 2 power-of-two activations, 3 all powers of two, 5 the model's own quantization, 6 asymmetric")
OPTION(calibrationOption, KIND_INT, PER_NET, 0, 255, "the full search", "Sum of 1 activation clipping, 2 weight clipping, 4 bias calibration, 8 depthwise scales per channel, 16 depthwise weights in 16 bits, 32 first weights in 16 bits, 64 bias clipping, 128 keep outliers. 0 is min/max")
OPTION(outputFeature16bitNamesList, KIND_NAMES, PER_LIST, 0, 0, "none", "Layers with 16-bit output and weights")
OPTION(params16bitNamesList, KIND_NAMES, PER_LIST, 0, 0, "none", "Layers with 16-bit weights")
OPTION(mixedPrecisionFactor, KIND_REAL, PER_NET, -1, 100, "1.2 if no bit key is set", "Latency allowed for 16-bit layers, as a ratio to all 8 bits; -1 is off")
OPTION(targetSqnr, KIND_REAL, PER_NET, 0, 150, "none", "Asks for the cheapest mix of 8 and 16 bits that reaches this SQNR, in dB")
OPTION(activationRangeMethod, KIND_INT, PER_NET, 0, 1, "0", "For activation clipping: 0 a histogram for each frame, 1 one for all")
OPTION(weightRangeMethod, KIND_INT, PER_NET, 0, 1, "1", "For weight clipping: 0 histogram, 1 median")
OPTION(percentileActRangeShrink, KIND_REAL, PER_NET, 0, 49, "0.01", "Percent of the activations dropped from each tail")
OPTION(percentileWtRangeShrink, KIND_REAL, PER_NET, 0, 49, "0.01", "Percent of the weights dropped from each tail")
OPTION(quantRangeUpdateFactor, KIND_REAL, PER_NET, -1, 1, "-1", "Weight of each new frame's range; -1 is the running mean, and 0 freezes the ranges")
OPTION(quantRangeExpansionFactor, KIND_REAL, PER_NET, 1e-3, 1e3, "1", "Multiplies the activation ranges")
OPTION(biasCalibrationFactor, KIND_REAL, PER_NET, 0, 1, "0.05", "Step of the bias update")
OPTION(biasCalibrationIterations, KIND_INT, PER_NET, -1, 1e5, "-1", "Steps of bias calibration; -1 is 50")
OPTION(numFramesBiasCalibration, KIND_INT, PER_NET, -1, 1e9, "-1", "Frames for bias calibration; -1 follows numFrames")
OPTION(preQuantizedModel, KIND_INT, PER_NET, 0, 1, "from the model", "1 requires that the model brings its own quantization")
OPTION(quantParamsPrototxtFile, KIND_PATH, PER_NET, 0, 0, "none", "Ranges: read from this file if it exists, else written to it")

OPTION(maxArenaKB, KIND_INT, PER_NET, 1, 1 << 20, "no limit", "Most working memory for one thread, with scratch and without the input and output buffers", .group = "Memory and devices")
OPTION(perfSimConfig, KIND_PATH, PER_NET, 0, 0, "no device", "Plans for the L2, MSMC and DDR of a device: a device file, or TDA4VM, AM62A, AM67A, AM68A or AM69A")
OPTION(msmcSize, KIND_INT, PER_NET, -1, 1 << 20, "-1", "KB of MSMC; -1 is the device's. Without a device, it implies TDA4VM", .alias = "msmcSizeKB")
OPTION(ddrLayers, KIND_INT, PER_LIST, -1, 1e9, "none", "Ids of the layers whose outputs stay in DDR, as `dump` lists them; -1 ends the list")
OPTION(executeNetworkCompiler, KIND_INT, PER_NET, 0, 1, "1", "0 plans for the host, whatever device is named")

OPTION(metaArchType, KIND_INT, PER_NET, -1, 100, "-1", "Family of the detection head to add; -1 is none", .group = "Detection and post-processing")
OPTION(metaLayersNamesList, KIND_PATH, PER_NET, 0, 0, "none", "The head's description: a prototxt or a pipeline.config")
OPTION(confidenceThreshold, KIND_REAL, PER_NET, 0, 1, "the description's", "Lowest score of a box")
OPTION(nmsThreshold, KIND_REAL, PER_NET, 0, 1, "the description's", "Overlap (IoU) above which the weaker of two boxes is dropped")
OPTION(topK, KIND_INT, PER_NET, 1, 1e6, "the description's", "Boxes of a class that enter suppression")
OPTION(keepTopK, KIND_INT, PER_NET, 1, 1e6, "the description's", "Rows of the output")
OPTION(postProcType, KIND_INT, PER_NET, 0, 3, "0", "After the import, on inData: top-1 and top-5, boxes drawn, or class colours blended", "disabled classification detection segmentation")
OPTION(postProcDataId, KIND_INT, PER_NET, 0, SIZE_LIMIT, "0", "The output to post-process")
OPTION(labelOffset, KIND_INT, PER_NET, -1e6, 1e6, "0", "Is added to a label to give its class: 1 if the model has a background class first and the labels lack it")
OPTION(outData, KIND_PATH, PER_NET, 0, 0, "outputNetFile", "Start of the paths of postProcType's pictures and lists of boxes")

OPTION(reportFile, KIND_PATH, PER_NET, 0, 0, "not written", "An HTML page on the net's error, memory and cost, layer by layer", .alias = "report", .group = "Diagnosis")
OPTION(writeTraceLevel, KIND_INT, PER_NET, 0, 3, "0", "Writes each layer's output for the first frame: 1 as stored, 2 also as _paded.y, 3 also as floats")
OPTION(debugTraceLevel, KIND_INT, PER_NET, 0, 3, "0", "Logs each layer as it runs on the first frame: 1 its shape and time, 2 also its values' range")
OPTION(traceDumpBaseName, KIND_PATH, PER_NET, 0, 0, "the config's name, in the net's folder", "Start of the traces' paths")

/* Accepted with a note: they change no result. */
#define UNUSED(key, why, ...) OPTION(key, KIND_UNUSED, .meaning = why, __VA_ARGS__)
#define TOOL(key) UNUSED(key, "tidlc needs no other program", )
#define BACK_END(key) UNUSED(key, "only steers TI's back end", )
#define INFERENCE(key) UNUSED(key, "only steers TI's inference application", )
TOOL(tidlStatsTool) TOOL(perfSimTool) TOOL(graphVizTool) TOOL(modelDumpTool)
UNUSED(inDataPadInTIDL, "an input buffer never needs a border", )
UNUSED(foldDepthToSpaceInConv2D, "layers are merged wherever that is exact", )
UNUSED(foldEltWiseInConv2D, "layers are merged wherever that is exact", )
UNUSED(foldMaxPoolInConv2D, "layers are merged wherever that is exact", )
BACK_END(compileConstraintsFlag) BACK_END(deviceName) BACK_END(numCores) BACK_END(inferenceMode)
BACK_END(enableHighResOptimization) BACK_END(actMethod) BACK_END(actType) BACK_END(batchMode)
BACK_END(c7xFirmwareVersion) BACK_END(channelSplitLayersNames) BACK_END(enableBiasFusion)
BACK_END(enableConcatNoOp) BACK_END(enableCustomLayers) BACK_END(enableShapeFolding)
BACK_END(enableTFROptimization) BACK_END(enableZeroPointForOutputDataConvert)
BACK_END(fileNameGrpInfo) BACK_END(forceBatchSplitInLowLatencyMode)
BACK_END(forceSpatialSplitInLowLatencyMode) BACK_END(graphOptimizationLevel)
BACK_END(inferencePrecisionMode) BACK_END(inStrVal) BACK_END(logFileName) BACK_END(modelGroupId)
BACK_END(moveTranspose) BACK_END(mp16bitResolvedFeatureNamesList) BACK_END(nativeLayerNamesList)
BACK_END(ncTempInfoDir) BACK_END(negativeTestUpdate) BACK_END(optimizeBatchNormHigherDims)
BACK_END(optimizeTopKAxis) BACK_END(packetizeMode) BACK_END(partialInitDuringCompile)
BACK_END(reserved) BACK_END(singleCoreLayersNames) BACK_END(softmax16BitScaleUpdate)
BACK_END(spatialSplitLayersNames) BACK_END(use16BitForTopK)
UNUSED(layersGroupId, "chose a TDA2 core for each layer; to import a part, set inDataNamesList and outDataNamesList", )
UNUSED(conv2dKernelType, "chose TDA2's sparse or dense kernels; kernels are now chosen for you", )
INFERENCE(totNumClasses) INFERENCE(writeBinsAsHeader)

/* Refused, but for one harmless value if they have one. */
#define REFUSED(key, harmless, remedy) OPTION(key, KIND_REFUSED, .unset = harmless, .meaning = remedy)
REFUSED(randParams, "0", "random weights are never drawn; remove the key and give a trained model")
REFUSED(quantRoundAdd, "50", "values are always rounded to nearest; remove the key")
REFUSED(executeQuantsTool, "1", "a fixed-point net needs calibration; remove the key, and set numParamBits = 32 to import without data")
REFUSED(NetInElementType, "-1", "calibration chooses the type behind the input; remove the key, and see numFeatureBits")
REFUSED(inDIM1, "1", "extra axes come from the model; remove the key and export the model at the size you need")
REFUSED(inDIM2, "1", "extra axes come from the model; remove the key and export the model at the size you need")
REFUSED(startFrameIdx, "0", "frames are read from the first; remove the key and shorten inData")
REFUSED(inResizeMode, "1", "images are always resized with an antialiased bilinear filter; remove the key")
REFUSED(netBinFile, NULL, "this is a key of TI's inference application; use `tidlc run NET --input FILE`")
REFUSED(ioConfigFile, NULL, "this is a key of TI's inference application; use `tidlc run NET --input FILE`")
REFUSED(sampleInData, NULL, "this TDA2 key became inData")
REFUSED(rawSampleInData, NULL, "this TDA2 key became inFileFormat: 0 for an image, 1 for raw data")
REFUSED(numSampleInData, NULL, "this TDA2 key became numFrames")
REFUSED(preProcType, NULL, "this TDA2 key became inDataNorm, inMean, inScale, inDataFormat, inResizeType, resizeWidth and resizeHeight")

#undef TYPES
#undef SIZE_LIMIT
#undef UNUSED
#undef TOOL
#undef BACK_END
#undef INFERENCE
#undef REFUSED
    // clang-format on
